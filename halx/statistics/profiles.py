"""Summaries of each population's cells in each sample, which are computed once and without the groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from halx.numerics.arrays import Float32Array, Int32Array, Int64Array

MAX_SUMMARY_CELLS = 500  # of a population in a sample, from which its summaries are computed
MIN_PROFILE_CELLS = 5  # with fewer cells in a sample, a population's summaries are NaN


class SampleProfile(NamedTuple):
    """A sample's part of `CohortProfiles`, whose fields these are without the samples' axis."""

    counts: Int64Array
    total: int
    summaries: Float32Array
    variances: Float32Array
    cells: Float32Array
    members: Int32Array  # rows of `cells`, sorted by population
    sizes: Int64Array


@dataclass(frozen=True)
class CohortProfiles:
    """The profiles of a source's distinct populations. The fields are the arrays of profiles.npz."""

    counts: Int64Array  # (samples, populations)
    totals: Int64Array  # (samples,): the cells that passed the pre-gates
    summaries: Float32Array  # (samples, populations, 4, markers): the mean and the three quartiles
    variances: Float32Array  # (samples, populations, markers)
    cells: (
        Float32Array  # (cells, markers): the forests' cells, each stored once even if in several populations
    )
    members: Int32Array  # rows of `cells`, sorted by population and then by sample
    sizes: Int64Array  # (samples, populations): the lengths of those runs of `members`

    @classmethod
    def from_samples(cls, samples: Iterable[SampleProfile]) -> Self:
        """Stack the profiles of `samples`, in order."""
        counts, totals, summaries, variances, cells, members, sizes = zip(*samples, strict=True)
        row_offsets = np.cumsum([0, *map(len, cells[:-1])])
        member_rows = np.concatenate(
            [rows + offset for rows, offset in zip(members, row_offsets, strict=True)]
        )
        run_populations = np.tile(np.arange(len(sizes[0]), dtype=np.int32), len(sizes))
        member_populations = np.repeat(run_populations, np.concatenate(sizes))
        return cls(
            counts=np.array(counts),
            totals=np.array(totals),
            summaries=np.array(summaries),
            variances=np.array(variances),
            cells=np.concatenate(cells),
            members=member_rows[np.argsort(member_populations, kind="stable")].astype(np.int32),
            sizes=np.array(sizes),
        )

    def get_forest_cells(self, population_index: int) -> tuple[Float32Array, Int64Array]:
        """Return the forest's cells (cells, markers) for `population_index`, and the sample index of each."""
        sizes = self.sizes[:, population_index]
        start = self.sizes[:, :population_index].sum()
        rows = self.members[start : start + sizes.sum()]
        return self.cells[rows], np.repeat(np.arange(len(sizes)), sizes)


def compute_forest_quota(cell_count: int, sample_count: int) -> int:
    """Return the cells to retain per sample, so that a population has about `cell_count` from `sample_count`."""
    return int(np.clip(cell_count // sample_count, 2 * MIN_PROFILE_CELLS, MAX_SUMMARY_CELLS))
