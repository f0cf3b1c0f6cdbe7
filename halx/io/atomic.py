"""Atomic writes of files and directories."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path


@contextmanager
def write_atomically(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` if the block raises no error."""
    final_path = Path(path)
    final_path.parent.mkdir(parents=True, exist_ok=True)
    # The name is deterministic, so that a retry removes the output of a killed process.
    temporary_path = final_path.with_name(f".partial.{final_path.name}")
    remove_path(temporary_path)
    try:
        yield temporary_path
        temporary_path.replace(final_path)
    finally:
        remove_path(temporary_path)


def remove_path(path: Path) -> None:
    """Delete the file or directory tree at `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
