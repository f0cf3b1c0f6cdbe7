"""Reading results directories of earlier releases: those with receipts in work/made/, and those with no record."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from halx.cohort.config_types import Config
from halx.cohort.curation_table import read_curation
from halx.errors import HalxError, log_warning
from halx.io.archive import read_metadata
from halx.pipeline.digests import compute_file_digest, compute_text_digest
from halx.pipeline.job import get_log_entry_name
from halx.pipeline.manifest import Manifest, ManifestEntry, read_json
from halx.pipeline.model_archive import read_model_id
from halx.pipeline.ownership import Owner, compute_path_digest

FINISHED_LOG = re.compile(rb" finished in [\d.]+ s, with at most \d+ MB\n\Z")


@dataclass(frozen=True)
class LegacyRecord:
    """The receipts as manifest entries, and the owner with its config's path.

    `paths` are the record's own files. Entries have no keys, so every job is stale.
    """

    entries: dict[str, ManifestEntry]
    owner: Owner | None
    config_path: str
    paths: list[Path]


def read_legacy_plan(directory: Path) -> dict:
    """Return the plan of the results in `directory`, or an empty one."""
    return read_json(directory / "work" / "made" / "plan")


def read_legacy_record(manifest: Manifest) -> LegacyRecord:
    """Convert the record in work/made/, without writing anything. It is empty if there is none."""
    record_directory = manifest.directory / "work" / "made"
    entries, paths = {}, []
    for path in record_directory.rglob("*.json"):
        receipt = read_json(path)
        if "files" not in receipt:
            continue
        name = path.relative_to(record_directory).as_posix().removesuffix(".json")
        # A large file's size stands in place of its digest. It matches no digest, so that file is never deleted.
        entries[name] = ManifestEntry(receipt["files"])
        paths.append(path)
        log_path = manifest.directory / "logs" / f"{name}.log"
        if log_path.is_file() and FINISHED_LOG.search(log_path.read_bytes()):
            log_files = manifest.relativise_files({log_path: compute_file_digest(log_path)})
            entries[get_log_entry_name(name)] = ManifestEntry(log_files)
    plan = read_legacy_plan(manifest.directory)
    if "identity" in plan:
        paths += [record_directory / "plan", record_directory / "lock"]
    identity = plan.get("identity", {})
    if "config" not in identity:
        return LegacyRecord(entries, None, "", paths)
    owner = _convert_owner(identity, plan["data"], manifest.directory)
    return LegacyRecord(entries, owner, identity["config"][0], paths)


def _convert_owner(identity: dict[str, list[str]], data: list[str], results_directory: Path) -> Owner:
    """`identity` has the absolute and the relative path of the config and of the sheet."""
    config_path, relative_config_path = identity["config"]
    is_inside_project = config_path.endswith(f"/{relative_config_path}")
    project = Path(config_path.removesuffix(relative_config_path)) if is_inside_project else Path()
    return Owner(
        config=compute_text_digest(config_path),
        sheet=compute_text_digest(identity["sheet"][0]) if "sheet" in identity else "",
        project=compute_path_digest(project),
        results=compute_path_digest(project / results_directory) if is_inside_project else "",
        relative_paths=[compute_text_digest(paths[1]) for paths in identity.values()],
        data=data,
    )


def read_sample_names(directory: Path) -> set[str]:
    """Return the samples that the results in `directory` count, in any release; empty if there are no counts."""
    with suppress(HalxError, KeyError):
        return set(read_metadata(directory / "work" / "halx" / "leaf_counts.npz")["counts"])
    return set()


def keep_curated_model(config: Config, warn: bool) -> None:
    """Set `model` in `config` to the results' own, if an earlier release trained it and `curation` names it.

    This release would train another, whose clusters the curation does not describe. With `warn`, tell the user.
    """
    if "curation" not in config or "model" in config:
        return
    manifest = Manifest(Path("results", config["name"]))
    model_id = read_model_id(manifest.model_path)
    with suppress(HalxError):  # an invalid table is reported with the cohort's other problems
        if model_id != read_curation(Path(config["curation"]))[0]:
            return
        entries = manifest.read_entries().values()
        if any(entry.request_key and manifest.model_path in manifest.get_files(entry) for entry in entries):
            return
        config["model"] = str(manifest.model_path.absolute())
        if warn:
            log_warning(
                f"The curation names the clusters of {manifest.model_path}, which this release did not train. It is "
                "used as `model`, with its own transforms and pre-gates. To train again, remove `curation`."
            )
