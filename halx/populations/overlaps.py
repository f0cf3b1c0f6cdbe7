"""Leaves for populations that may overlap: each leaf is one combination of memberships."""

from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from threading import Lock

import numpy as np

from halx.errors import HalxError
from halx.io.archive import read_array, read_metadata
from halx.numerics.arrays import BoolArray
from halx.populations.model import PREGATED_LEAF
from halx.populations.store import list_label_files, write_labels, write_leaf_counts

MAX_LEAVES = np.iinfo(np.int16).max


class MembershipEncoder:
    """Assigns leaves to one sample's events. `retained_mask` is True for each event that passed the pre-gates.

    Leaves are numbered in order of occurrence, until `collect_overlapping_labels` renumbers them for the cohort.
    """

    def __init__(self, retained_mask: BoolArray) -> None:
        self._retained_mask = retained_mask
        self._leaves = np.empty(len(retained_mask), np.int16)
        self._leaf_by_combination: dict[tuple[bool, ...], int] = {}
        self._lock = Lock()

    def add_block(self, rows: slice, population_masks: Iterable[BoolArray]) -> None:
        """Encode the events at `rows`, given a mask of shape (events,) for each population. Thread-safe."""
        retained_mask = self._retained_mask[rows]
        memberships = np.array(list(population_masks))[:, retained_mask]
        codes = np.zeros(memberships.shape[1], np.intp)
        # Each pass refines the codes by the bits of eight populations and compacts them, which needs no sort.
        for masks in batched(memberships, 8, strict=False):
            refined_codes = 256 * codes + sum(mask.view(np.uint8) << bit for bit, mask in enumerate(masks))
            codes = (np.cumsum(np.bincount(refined_codes) > 0) - 1)[refined_codes]
        representative_rows = np.empty(codes.max(initial=-1) + 1, np.intp)
        representative_rows[codes] = np.arange(len(codes))
        with self._lock:
            leaf_by_code = [
                self._leaf_by_combination.setdefault(tuple(combination), len(self._leaf_by_combination))
                for combination in memberships.T[representative_rows].tolist()
            ]
        _validate_leaf_count(len(self._leaf_by_combination))
        self._leaves[rows] = PREGATED_LEAF
        self._leaves[rows][retained_mask] = np.array(leaf_by_code, np.int16)[codes]

    def write_labels(self, directory: Path, sample: str) -> None:
        """Write the label file of `sample` to `directory`, with the memberships that each leaf denotes."""
        memberships = np.array(list(self._leaf_by_combination), bool)
        write_labels(directory, sample, {"leaf": self._leaves, "memberships": memberships})


def collect_overlapping_labels(shards: Sequence[Path], labels: Path, leaf_counts: Path) -> BoolArray:
    """Write the label files in `shards` to `labels` with one leaf numbering for all samples, and write `leaf_counts`.

    Returns the memberships that each leaf denotes, shape (leaves, populations).
    """
    paths = list_label_files(shards)
    sample_memberships = [read_array(path, "memberships") for path in paths]
    memberships, cohort_leaves = np.unique(np.concatenate(sample_memberships), axis=0, return_inverse=True)
    _validate_leaf_count(len(memberships))
    offsets = np.cumsum([len(combinations) for combinations in sample_memberships[:-1]], dtype=int)
    for path, renumbering in zip(paths, np.split(cohort_leaves.ravel(), offsets), strict=True):
        leaves = np.append(renumbering, PREGATED_LEAF).astype(np.int16)[read_array(path, "leaf")]
        write_labels(labels, read_metadata(path)["sample"], {"leaf": leaves, "memberships": memberships})
    write_leaf_counts(labels, leaf_counts)
    return memberships


def get_population_leaves(memberships: BoolArray, population_index: int) -> tuple[int, ...]:
    """Return the leaves of the population at `population_index` in `memberships`, shape (leaves, populations)."""
    return tuple(np.flatnonzero(memberships[:, population_index]).tolist())


def _validate_leaf_count(leaf_count: int) -> None:
    """Raise HalxError if `leaf_count` exceeds the range of the label files' int16."""
    if leaf_count > MAX_LEAVES:
        raise HalxError(f"The populations overlap in more than {MAX_LEAVES:,} ways, the limit. List fewer.")
