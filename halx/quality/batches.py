"""How evenly the batches contribute to each population."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.numerics.arrays import Int64Array
from halx.populations.model import Population, count_cells
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts
from halx.statistics.population_statistics import expand_to_depths
from halx.statistics.tables import write_result_table

MIN_FLAGGED_IMBALANCE = 0.6  # with two batches, one of them then has 80% of the population


def build_batch_table(
    counts: Int64Array, totals: Int64Array, batches: Sequence[str], populations: Sequence[Population]
) -> pd.DataFrame:
    """Return a row for each of `populations` and each batch, from `counts` (samples, populations).

    `totals` and `batches` have each sample's cell count and batch. The column `share` is a batch's mean fraction
    over the sum for all batches, so it depends on neither file sizes nor batch sizes. The column `imbalance` is
    0 if all batches contribute equally, and 1 if a single batch has the whole population.
    """
    has_cells = totals > 0
    sample_batches = np.array(batches)[has_cells]
    cell_counts = pd.DataFrame(counts[has_cells]).groupby(sample_batches).sum()
    mean_fractions = pd.DataFrame(counts[has_cells] / totals[has_cells, None]).groupby(sample_batches).mean()
    contributions = mean_fractions / mean_fractions.sum()
    batch_count = len(mean_fractions)
    imbalance = (contributions.max() * batch_count - 1) / max(batch_count - 1, 1)
    return pd.DataFrame(
        {
            "cluster": np.repeat([population.id for population in populations], batch_count),
            "name": np.repeat([population.name for population in populations], batch_count),
            "batch": np.tile(mean_fractions.index, len(populations)),
            "cells": cell_counts.to_numpy().ravel("F"),
            "fraction": mean_fractions.to_numpy().ravel("F"),
            "share": contributions.to_numpy().ravel("F"),
            "imbalance": np.repeat(imbalance.to_numpy(), batch_count),
            "flagged": np.repeat(np.where(imbalance >= MIN_FLAGGED_IMBALANCE, "yes", "no"), batch_count),
        }
    )


def build_source_batch_table(counts: PopulationCounts, batch_by_sample: Mapping[str, str]) -> pd.DataFrame:
    """Return `build_batch_table` for the distinct populations of a source's `counts`."""
    populations = counts.populations.list_distinct()
    batches = [batch_by_sample[sample] for sample in counts.samples]
    totals = counts.leaf_counts.sum(axis=1)
    return build_batch_table(count_cells(counts.leaf_counts, populations), totals, batches, populations)


def write_batch_table(
    sources: Sequence[SourceFiles], batch_by_sample: Mapping[str, str], table: Path
) -> None:
    """Write to `table` each batch's contribution to the populations of `sources`, at every depth."""
    source_tables = []
    for source in sources:
        counts = PopulationCounts.from_source(source)
        source_table = build_source_batch_table(counts, batch_by_sample).assign(method=source.method)
        source_tables.append(expand_to_depths(source_table, {source.method: counts.populations}))
    write_result_table(table, "batches", source_tables)
