"""models/: every model that a run replaced, with the files that `halx predict` applies along with it."""

from filecmp import cmp
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple, Self

from halx.cohort.curation_table import format_model_id
from halx.errors import HalxError
from halx.io.archive import read_metadata
from halx.io.atomic import write_atomically

ARCHIVE_DIRECTORY = "models"


class ModelFiles(NamedTuple):
    """The paths of a model, and of the cell types, predictors and cluster names of its run, which may not exist."""

    model: Path
    cell_types: Path
    predictors: Path
    naming: Path

    @classmethod
    def from_model(cls, model: Path) -> Self:
        """Locate the files: in models/<id>/ for an archived models/<id>.npz, and else in the model's results."""
        if model.absolute().parent.name == ARCHIVE_DIRECTORY and model.name != "model.npz":
            directory = model.with_suffix("")
            naming = directory / "naming.json"
        else:
            directory = model.parent
            naming = directory / "work" / "halx" / "naming.json"
        return cls(model, directory / "cell_types.npz", directory / "predictors.json", naming)


def read_model_id(path: Path) -> str | None:
    """Return the id of the model at `path`, or None if the file is no model."""
    try:
        return format_model_id(read_metadata(path)["fingerprint"])
    except HalxError, KeyError:
        return None


def archive_model(model: Path) -> Path | None:
    """Copy `model` and its run's files to models/ beside it, and return the copy; None if `model` is no model.

    Nothing in models/ is overwritten. If models/<id>.npz has other cell types, predictors or names, the copy is
    models/<id>-2.npz, and so on.
    """
    if (identifier := read_model_id(model)) is None:
        return None
    sources = ModelFiles.from_model(model)
    for suffix in chain([""], (f"-{number}" for number in count(2))):
        copies = ModelFiles.from_model(model.parent / ARCHIVE_DIRECTORY / f"{identifier}{suffix}.npz")
        pairs = [(source, copy) for source, copy in zip(sources, copies, strict=True) if source.is_file()]
        if all(not copy.exists() or cmp(source, copy, shallow=False) for source, copy in pairs):
            break
    for source, copy in reversed(pairs):  # the model comes last, so that it never appears without the others
        if not copy.exists():
            with write_atomically(copy) as temporary_path:
                source.copy(temporary_path)
    return copies.model
