"""Read the curation table: the names that users give to one model's clusters."""

from contextlib import suppress
from pathlib import Path

from halx.errors import HalxError
from halx.io.text import parse_number
from halx.io.user_tables import read_table


def format_model_id(fingerprint: str) -> str:
    """Return the short id for a model's `fingerprint`. It starts with a letter, so spreadsheets treat it as text."""
    return f"m{fingerprint[:10]}"


def read_curation(path: Path) -> tuple[str, dict[int, str]]:
    """Return the id of the model that the table at `path` applies to, and its non-blank names by cluster id.

    Names that differ only in letter case get the first one's spelling.
    """
    rows = read_table(path, required=("cluster", "name", "model"))
    model_ids = {row["model"].lower() for row in rows if row["model"]}
    if len(model_ids) != 1:
        raise HalxError(
            f'{path.name}: the "model" column must name one model, and names {len(model_ids)}. '
            "Copy it from tables/clusters.tsv, into one row at least."
        )
    name_by_cluster: dict[int, str] = {}
    first_spellings: dict[str, str] = {}
    for row in rows:
        if not row["name"]:
            continue
        location = f"{path.name}, row {row.row_number}"
        cluster_id = _parse_cluster_id(row["cluster"], location)
        spelling = " ".join(row["name"].split())
        name = first_spellings.setdefault(spelling.casefold(), spelling)
        if name_by_cluster.setdefault(cluster_id, name) != name:
            raise HalxError(
                f'{location}: cluster {cluster_id} is already named "{name_by_cluster[cluster_id]}".'
            )
    return model_ids.pop(), name_by_cluster


def _parse_cluster_id(text: str, location: str) -> int:
    """Return `text` as a non-negative integer, or raise an error prefixed with `location`."""
    with suppress(ValueError):
        number = parse_number(text)
        if number.is_integer() and number >= 0:
            return int(number)
    raise HalxError(f'{location}: cluster "{text}" is not one id. Give each cluster its own row.')


def build_model_mismatch_error(path: Path, curated_model_id: str, current_model_id: str) -> HalxError:
    """Return the error for the curation table at `path`, whose `curated_model_id` is not `current_model_id`."""
    return HalxError(
        f"{path.name} was written for model {curated_model_id}, but this run's model is {current_model_id}, which "
        f"has different clusters. Set `model:` to {curated_model_id}, which a run that replaces it keeps as "
        f"models/{curated_model_id}.npz among its results. Or run without `curation`, and name the new clusters."
    )
