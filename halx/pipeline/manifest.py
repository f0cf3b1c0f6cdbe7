"""The manifest of a results directory: which files each job wrote there, and their digests.

Every deletion of a result goes through `Manifest.delete_files`, which deletes a file only if it is listed with
its present digest. Any other file that is in the way is moved to kept/, and a model is archived in models/.
The manifest holds no absolute path, and travels with the results.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from halx.errors import log_warning
from halx.io.atomic import write_atomically
from halx.pipeline.digests import compute_file_digest
from halx.pipeline.model_archive import archive_model

SNAKEMAKE_MARKER = ".snakemake_timestamp"  # an empty file that Snakemake adds to each output directory


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in the file at `path`, or an empty one if the file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content))


def move_file(source: Path, destination: Path) -> None:
    """Move `source` so that it appears whole at `destination`, even on another file system."""
    with write_atomically(destination) as temporary_path:
        source.move(temporary_path)


def remove_empty_directories(file_paths: Iterable[Path], root: Path) -> None:
    """Remove the empty directories that are above `file_paths` and strictly below `root`. A symbolic link stays."""
    for directory in sorted({parent for path in file_paths for parent in path.parents}, reverse=True):
        if root in directory.parents and not directory.is_symlink():
            with suppress(OSError):  # it is missing, or not empty
                if [path.name for path in directory.iterdir()] == [SNAKEMAKE_MARKER]:
                    (directory / SNAKEMAKE_MARKER).unlink()
                directory.rmdir()


@dataclass(frozen=True)
class ManifestEntry:
    """What one job wrote.

    `files` maps paths, relative to the results directory, to digests. `key` and `request_key` are the job's (see
    `job_graph.Job`), and `versions` those of the software that ran it.
    """

    files: dict[str, str] = field(default_factory=dict)
    key: str = ""
    request_key: str = ""
    versions: dict[str, str] = field(default_factory=dict)


class Manifest:
    """The entries of the results in `directory`. A job is named after its log: "ingest/0" for logs/ingest/0.log."""

    def __init__(self, directory: Path, get_digest: Callable[[Path], str] = compute_file_digest) -> None:
        self.directory = directory
        self.get_digest = get_digest
        self.model_path = directory / "model.npz"
        self.private_directory = directory / ".halx"
        self._entry_directory = self.private_directory / "manifest"

    @classmethod
    def from_log(cls, log_path: Path) -> Self:
        """Return the manifest of the job that logs to `log_path`, which lies under results/<name>/logs/."""
        log_directories = [path for path in log_path.parents if path.name == "logs" and len(path.parts) > 2]
        return cls(log_directories[-1].parent)

    def get_job_name(self, log_path: Path) -> str:
        """Return the name of the job that logs to `log_path`."""
        return log_path.relative_to(self.directory / "logs").as_posix().removesuffix(".log")

    def read_entry(self, name: str) -> ManifestEntry:
        """Return the entry `name`, or an empty one if it is missing or damaged."""
        return ManifestEntry(**read_json(self._get_entry_path(name)))

    def read_entries(self) -> dict[str, ManifestEntry]:
        """Return every entry by name."""
        names = (unquote(path.name) for path in self._entry_directory.glob("[!.]*"))
        return {name: self.read_entry(name) for name in names}

    def write_entry(self, name: str, entry: ManifestEntry) -> None:
        """Store `entry` under `name`, in place of any earlier one."""
        write_json(self._get_entry_path(name), asdict(entry))

    def delete_entry(self, name: str) -> None:
        """Delete the entry `name`. Any of its files that remain are then the user's."""
        self._get_entry_path(name).unlink(missing_ok=True)

    def get_files(self, entry: ManifestEntry) -> dict[Path, str]:
        """Return the digests of the entry's files, by their paths from the working directory."""
        return {Path(os.path.normpath(self.directory / name)): digest for name, digest in entry.files.items()}

    def relativise_files(self, files: Mapping[Path, str]) -> dict[str, str]:
        """Return `files` as an entry lists them: the inverse of `get_files`."""
        return {os.path.relpath(path, self.directory): digest for path, digest in files.items()}

    def is_unchanged(self, path: Path, digest: str) -> bool:
        """Return whether `path` is a file with this `digest`."""
        return path.is_file() and self.get_digest(path) == digest

    def delete_files(self, files: Mapping[Path, str], outputs: Collection[Path] = ()) -> list[Path]:
        """Delete each of `files` that still has its digest, and return those that were edited, which stay.

        Outside the results directory, only files among or within the job's `outputs` are considered.
        """
        roots = {self.directory, *outputs}
        paths = [path for path in files if path.is_file() and not roots.isdisjoint((path, *path.parents))]
        if self.model_path in paths:
            archive_model(self.model_path)
        edited_paths = []
        for path in paths:
            if self.is_unchanged(path, files[path]):
                path.unlink()
            else:
                edited_paths.append(path)
        return edited_paths

    def keep_files(self, paths: Iterable[Path]) -> None:
        """Move `paths`, which halx may not delete, to kept/ under their relative paths, and tell the user."""
        moves = []
        for path in paths:
            if path == self.model_path and archive_model(path):
                path.unlink()
            else:
                destination = self._find_unused_kept_path(path)
                move_file(path, destination)
                moves.append((path, destination))
        if moves:
            path, destination = moves[0]
            others = f", as were {len(moves) - 1} more files" if len(moves) > 1 else ""
            log_warning(
                f"{path} is not listed as an unchanged output of halx. It was moved to {destination}{others}."
            )

    def _get_entry_path(self, name: str) -> Path:
        """Return the path of the manifest entry `name`, percent-encoded as a file name."""
        return self._entry_directory / quote(name, safe="").replace(".", "%2E")

    def _find_unused_kept_path(self, path: Path) -> Path:
        """Return an unused destination for `path` under `kept/`, with a numeric suffix if needed."""
        is_inside = path.is_relative_to(self.directory)
        destination = self.directory / "kept" / (path.relative_to(self.directory) if is_inside else path.name)
        candidates = (destination.with_stem(f"{destination.stem}-{number}") for number in count(2))
        while destination.exists(follow_symlinks=False):
            destination = next(candidates)
        return destination
