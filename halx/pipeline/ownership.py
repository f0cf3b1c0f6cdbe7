"""Which study a results directory belongs to, so that another one cannot replace its files."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from halx.pipeline.digests import compute_text_digest


@dataclass(frozen=True)
class Owner:
    """A study's identity. Paths are stored as digests, since users share their results.

    `config` and `sheet` are absolute paths, and `relative_paths` the same from the working directory, `project`.
    `results` is the real path of the results directory, and `data` has the digests of the samples' files.
    """

    config: str
    sheet: str
    project: str
    results: str
    relative_paths: list[str]
    data: list[str]

    @classmethod
    def from_paths(cls, config: Path, sheet: Path | None, results: Path, data: Iterable[str]) -> Self:
        """Return the identity of the study that is run from the working directory."""
        return cls(
            config=compute_path_digest(config),
            sheet=compute_path_digest(sheet) if sheet else "",
            project=compute_path_digest(Path()),
            results=compute_path_digest(results),
            relative_paths=[
                compute_text_digest(os.path.relpath(path.resolve())) for path in (config, sheet) if path
            ],
            data=sorted(data),
        )

    def is_continued_by(self, study: Owner, has_local_results: bool, still_exists: bool) -> bool:
        """Return whether `study` is this one, perhaps edited, copied, moved or renamed.

        `has_local_results` says that the results directory is inside the working directory, not linked from it,
        and `still_exists` that this owner's config is still at its path.
        """
        if study.config == self.config:
            return True
        if study.project == self.project and study.sheet == self.sheet != "":
            return True
        shares_data = study.data == self.data or not set(study.data).isdisjoint(self.data)
        if study.results != self.results and not set(study.relative_paths).isdisjoint(self.relative_paths):
            return has_local_results or shares_data  # the results were copied or moved with the project
        return shares_data and not still_exists


def compute_path_digest(path: Path) -> str:
    """Return a digest of the real, absolute form of `path`."""
    return compute_text_digest(str(path.resolve()))
