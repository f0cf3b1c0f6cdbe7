"""Read and write the files that every source produces: labels, leaf counts and populations."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from halx.cohort.sample_sheet import make_sample_file_stem
from halx.io.archive import read_archive, read_array, read_metadata, write_archive
from halx.io.atomic import write_atomically
from halx.numerics.arrays import Float64Array, Int16Array, Int64Array
from halx.populations.model import Population, Populations, build_resolved_mask, count_cells
from halx.populations.source_files import SourceFiles

# A label file's arrays by name: `leaf`, and any others that the source adds, such as `outlier`.
type LabelArrays = Mapping[str, NDArray[Any]]


def _get_label_path(directory: Path, sample: str) -> Path:
    """Return the path of the label file of `sample` in `directory`."""
    return directory / f"{make_sample_file_stem(sample)}.npz"


def write_labels(directory: Path, sample: str, arrays: LabelArrays) -> None:
    """Write the label file of `sample` to `directory`.

    `arrays["leaf"]` is int16, with one value per event in file order, and `PREGATED_LEAF` for pre-gated events.
    """
    counts = np.zeros(int(arrays["leaf"].max(initial=-1)) + 2, dtype=np.int64)
    np.add.at(counts, arrays["leaf"], 1)  # PREGATED_LEAF indexes the extra entry
    outlier_count = int(np.count_nonzero(arrays.get("outlier", False)))
    metadata = {"sample": sample, "leaf_counts": counts[:-1].tolist(), "outliers": outlier_count}
    write_archive(_get_label_path(directory, sample), metadata, arrays)


def read_labels(directory: Path, sample: str) -> LabelArrays:
    """Return all arrays of the label file of `sample` in `directory`."""
    return read_archive(_get_label_path(directory, sample))[1]


def read_leaves(directory: Path, sample: str) -> Int16Array:
    """Return the leaf of each event of `sample`, from its label file in `directory`."""
    return read_array(_get_label_path(directory, sample), "leaf")


def collect_labels(shards: Sequence[Path], labels: Path, leaf_counts: Path) -> None:
    """Copy the label files in the directories `shards` to the directory `labels`, and write their `leaf_counts`."""
    labels.mkdir(parents=True, exist_ok=True)
    for path in list_label_files(shards):
        path.copy_into(labels)
    write_leaf_counts(labels, leaf_counts)


def list_label_files(directories: Sequence[Path]) -> list[Path]:
    """Return the sorted paths of the label files in `directories`."""
    return sorted(path for directory in directories for path in directory.glob("*.npz"))


def write_leaf_counts(labels: Path, leaf_counts: Path) -> None:
    """Write to `leaf_counts` the cells per leaf and the outlier count of each sample in the directory `labels`."""
    entries = sorted(map(read_metadata, list_label_files([labels])), key=lambda entry: entry["sample"])
    metadata = {
        "counts": {entry["sample"]: entry["leaf_counts"] for entry in entries},
        "outliers": {entry["sample"]: entry["outliers"] for entry in entries},
    }
    write_archive(leaf_counts, metadata, {})


def read_leaf_counts(path: Path, leaf_count: int) -> tuple[list[str], Int64Array]:
    """Return the sorted sample names at `path`, and their cell counts of shape (samples, `leaf_count`).

    A row sums to the sample's cells that passed the pre-gates.
    """
    counts = read_metadata(path)["counts"]
    return list(counts), np.array([row + [0] * (leaf_count - len(row)) for row in counts.values()])


def read_outlier_counts(leaf_counts: Path) -> dict[str, int]:
    """Return the number of cells that are flagged as outliers, by sample, from the file `leaf_counts`."""
    return dict(read_metadata(leaf_counts)["outliers"])


def write_populations(path: Path, populations: Populations) -> None:
    """Write `populations` to `path` as JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(asdict(populations)))


def read_populations(path: Path) -> Populations:
    """Return the populations in the JSON file at `path`."""
    document = json.loads(path.read_text())
    depths = {depth: tuple(map(_parse_population, entries)) for depth, entries in document["depths"].items()}
    branches = tuple(map(_parse_population, document["branches"]))
    return Populations(
        document["n_leaves"], depths, document["main"], branches, document.get("automatic", "")
    )


def _parse_population(entry: Mapping[str, Any]) -> Population:
    """Convert a JSON `entry` of populations.json to a `Population`."""
    return Population(
        entry["id"], entry["name"], tuple(entry["leaves"]), entry["parent"], tuple(entry["unresolved"])
    )


class PopulationCounts(NamedTuple):
    """A source's `populations`, its sorted `samples`, and their `leaf_counts` of shape (samples, leaves)."""

    populations: Populations
    samples: list[str]
    leaf_counts: Int64Array

    @classmethod
    def from_source(cls, source: SourceFiles) -> Self:
        """Read the populations and leaf counts of `source`."""
        populations = read_populations(source.populations)
        return cls(populations, *read_leaf_counts(source.leaf_counts, populations.n_leaves))

    def compute_cell_counts(self) -> Float64Array:
        """Return the cell counts, shape (samples, distinct populations), with NaN where one is unresolved."""
        populations = self.populations.list_distinct()
        is_resolved = build_resolved_mask(self.samples, populations)
        return np.where(is_resolved, count_cells(self.leaf_counts, populations), np.nan)

    def compute_fractions(self) -> Float64Array:
        """Return `compute_cell_counts()` as fractions of each sample's retained cells."""
        return self.compute_cell_counts() / self.leaf_counts.sum(axis=1, keepdims=True)
