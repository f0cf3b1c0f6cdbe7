"""The counts and marker moments of every source's populations, concatenated for the statistical tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from halx.io.archive import read_array, read_metadata
from halx.numerics.arrays import BoolArray, Float32Array, IndexArray, Int64Array
from halx.populations.model import Populations, build_cv_score_column, build_resolved_mask, count_cells
from halx.populations.source_files import ProfiledSourceFiles
from halx.populations.store import PopulationCounts
from halx.statistics.profiles import MIN_PROFILE_CELLS

POPULATION_KEY_COLUMNS = ["method", "cluster", "name", "leaves", "parent"]


@dataclass(frozen=True)
class PopulationStatistics:
    """Cell counts and marker moments by sample, in the sample sheet's order, and by population."""

    population_keys: pd.DataFrame  # a row for each population, with POPULATION_KEY_COLUMNS
    counts: Int64Array  # (samples, populations)
    totals: Int64Array  # (samples,): the denominators of `counts`
    parent_counts: Int64Array  # (samples, populations)
    is_resolved: BoolArray  # (samples, populations)
    is_reference: BoolArray  # (populations,): the first source's main depth, which partitions the cells
    markers: Sequence[str]
    means: Float32Array  # (samples, populations, markers), in transformed units
    variances: Float32Array  # (samples, populations, markers), between single cells

    @classmethod
    def from_files(cls, sources: Sequence[ProfiledSourceFiles]) -> Self:
        """Read the distinct populations of each of `sources`, and concatenate them in that order."""
        parts = [cls._from_source(files, is_first=index == 0) for index, files in enumerate(sources)]
        return cls(
            population_keys=pd.concat([part.population_keys for part in parts], ignore_index=True),
            counts=np.hstack([part.counts for part in parts]),
            totals=parts[-1].totals,
            parent_counts=np.hstack([part.parent_counts for part in parts]),
            is_resolved=np.hstack([part.is_resolved for part in parts]),
            is_reference=np.hstack([part.is_reference for part in parts]),
            markers=parts[-1].markers,
            means=np.hstack([part.means for part in parts]),
            variances=np.hstack([part.variances for part in parts]),
        )

    @classmethod
    def _from_source(cls, files: ProfiledSourceFiles, is_first: bool) -> Self:
        """Read a single source's `files`. Only the source that `is_first` has reference populations."""
        source = files.source
        populations, samples, leaf_counts = PopulationCounts.from_source(source)
        distinct_populations = populations.list_distinct()
        parents = populations.list_parents()
        references = populations.depths[populations.main] if is_first else ()
        key_rows = [
            (source.method, population.id, population.name, population.leaves, parent.name)
            for population, parent in zip(distinct_populations, parents, strict=True)
        ]
        totals = leaf_counts.sum(axis=1)
        # The profiles are read array by array, since the forests' cells are most of the file.
        return cls(
            population_keys=pd.DataFrame(key_rows, columns=POPULATION_KEY_COLUMNS),
            counts=count_cells(leaf_counts, distinct_populations),
            totals=totals,
            parent_counts=count_cells(leaf_counts, parents),
            is_resolved=build_resolved_mask(samples, distinct_populations) & (totals[:, None] > 0),
            is_reference=np.array([population in references for population in distinct_populations], bool),
            markers=read_metadata(files.profiles)["markers"],
            means=read_array(files.profiles, "summaries")[:, :, 0],
            variances=read_array(files.profiles, "variances"),
        )

    @classmethod
    def from_counts(cls, counts: Int64Array, totals: Int64Array, names: Sequence[str] = ()) -> Self:
        """Return statistics without markers, from `counts` of shape (samples, populations).

        `totals` has the shape (samples,) or that of `counts`. Without `names`, the populations are assumed to
        partition the cells, and all are references.
        """
        population_count = counts.shape[1]
        keys = pd.DataFrame({"method": "", "cluster": range(population_count), "name": names or ""})
        parent_counts = np.broadcast_to(totals.T, counts.T.shape).T
        empty_moments = np.zeros((*counts.shape, 0), np.float32)
        return cls(
            population_keys=keys,
            counts=counts,
            totals=totals,
            parent_counts=parent_counts,
            is_resolved=parent_counts > 0,
            is_reference=np.full(population_count, not names),
            markers=(),
            means=empty_moments,
            variances=empty_moments,
        )

    @property
    def has_enough_cells(self) -> BoolArray:
        """The mask (samples, populations) of those with enough cells to estimate the markers' moments."""
        return self.is_resolved & (self.counts >= MIN_PROFILE_CELLS)

    def exclude_samples(self, is_excluded: BoolArray) -> Self:
        """Return a copy with every population unresolved in the samples of the mask `is_excluded`."""
        return replace(self, is_resolved=self.is_resolved & ~is_excluded[:, None])

    def find_population_indices(self, table: pd.DataFrame) -> IndexArray:
        """Return the population index of each row of `table`, by its `method` and `cluster`; -1 if absent."""
        key_columns = ["method", "cluster"]
        population_index = pd.MultiIndex.from_frame(self.population_keys[key_columns])
        return population_index.get_indexer(pd.MultiIndex.from_frame(table[key_columns]))


def expand_to_depths(table: pd.DataFrame, populations_by_method: Mapping[str, Populations]) -> pd.DataFrame:
    """Repeat each row of `table` for every depth at which its population exists, and add that `cv_score`."""
    depth_rows = [
        (method, depth, population.id)
        for method, populations in populations_by_method.items()
        for depth, population in populations.list_by_depth()
    ]
    depths = pd.DataFrame(depth_rows, columns=["method", "cv_score", "cluster"])
    depths["cv_score"] = pd.Series(build_cv_score_column(depths.cv_score), dtype=object)
    return table.astype({"cluster": int}).merge(depths, how="left", on=["method", "cluster"])
