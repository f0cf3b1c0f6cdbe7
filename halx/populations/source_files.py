"""Where a source of populations keeps its results. Rules pass these to jobs, so they need no NumPy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

CLUSTER_METHOD = "halx"  # the method of the one source that every cohort has


@dataclass(frozen=True)
class SourceFiles:
    """The source `method`'s directory of `labels`, its `populations` (JSON) and its `leaf_counts` (NPZ)."""

    method: str
    labels: Path
    populations: Path
    leaf_counts: Path

    @classmethod
    def from_results(cls, results_directory: Path, method: str) -> Self:
        """Return the paths of the source `method` in `results_directory`."""
        work_directory = results_directory / "work" / method
        return cls(
            method,
            labels=results_directory / "labels" / method,
            populations=work_directory / "populations.json",
            leaf_counts=work_directory / "leaf_counts.npz",
        )


@dataclass(frozen=True)
class ProfiledSourceFiles:
    """A `source`'s files, and the `profiles` (NPZ) of its populations' markers in each sample."""

    source: SourceFiles
    profiles: Path

    @classmethod
    def from_source(cls, source: SourceFiles) -> Self:
        """Return the paths of `source` with that of its profiles."""
        return cls(source, source.leaf_counts.with_name("profiles.npz"))
