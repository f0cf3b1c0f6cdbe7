"""The outputs of sample quality control: each sample's flags, MDS coordinates and marker histograms."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from halx.io.archive import write_archive
from halx.io.tables import write_table
from halx.numerics.arrays import Float32Array, Float64Array
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.quality.sample_flags import QUANTILE_LEVELS, compute_sample_mds, find_flag_reasons

# The subsample has TARGET_COHORT_CELLS in all, unless its mean per sample would be outside these bounds.
TARGET_COHORT_CELLS = 1_000_000
MIN_CELLS_PER_SAMPLE = 200
MAX_CELLS_PER_SAMPLE = 5000
MAX_LIMIT_CELLS = 50_000  # from which the histograms' limits are estimated
BIN_COUNT = 48


def write_sample_quality(
    cells: CellFiles, batch_by_sample: Mapping[str, str], seed: int, table: Path, densities: Path
) -> None:
    """Write each sample's flags and MDS coordinates to `table`, and its markers' histograms to `densities`.

    Both are computed from a subsample of `cells`, which `seed` determines.
    """
    cohort = CohortCells(cells)
    samples = cohort.sample_names
    subsample_size = min(
        MAX_CELLS_PER_SAMPLE * len(samples), max(TARGET_COHORT_CELLS, MIN_CELLS_PER_SAMPLE * len(samples))
    )
    subsample = cohort.subsample_cells(subsample_size, seed)
    sample_ends = np.cumsum(np.bincount(subsample.sample, minlength=len(samples)))
    cells_by_sample = np.split(subsample.cells, sample_ends[:-1])

    quantiles = np.array([_select_quantiles(sample_cells) for sample_cells in cells_by_sample], float)
    cell_counts = np.array([cohort.retained_counts[sample] for sample in samples])
    batches = [batch_by_sample.get(sample, "") for sample in samples]
    reasons = find_flag_reasons(quantiles, cell_counts, cohort.markers, batches)
    x, y = compute_sample_mds(quantiles).round(5).T
    columns = {
        "sample": samples,
        "cells": cell_counts,
        "flagged": ["yes" if sample_reasons else "no" for sample_reasons in reasons],
        "reason": ["; ".join(sample_reasons) for sample_reasons in reasons],
        "x": x,
        "y": y,
    }
    write_table(table, columns)

    stride = len(subsample.cells) // MAX_LIMIT_CELLS + 1
    low, high = np.quantile(subsample.cells[::stride], [0.002, 0.999], axis=0)
    high = np.where(high > low, high, low + 1)
    arrays = {"limits": np.array([low, high]), "shares": _compute_histograms(cells_by_sample, low, high)}
    write_archive(densities, {"markers": cohort.markers}, arrays)


def _select_quantiles(cells: Float32Array) -> Float32Array:
    """Return the order statistics (QUANTILE_LEVELS, markers) of `cells` (cells, markers)."""
    ranks = (QUANTILE_LEVELS * len(cells)).astype(int)
    return np.sort(cells, axis=0)[ranks]


def _compute_histograms(
    cells_by_sample: Sequence[Float32Array], low: Float64Array, high: Float64Array
) -> Float32Array:
    """Return the fractions of cells (samples, markers, BIN_COUNT) in equal bins from `low` to `high` (markers,).

    Values outside the limits count in the first or the last bin.
    """
    marker_offsets = BIN_COUNT * np.arange(len(low))
    histograms = []
    for cells in cells_by_sample:
        bins = ((cells - low) / (high - low) * BIN_COUNT).clip(0, BIN_COUNT - 1).astype(np.intp)
        counts = np.bincount((bins + marker_offsets).ravel(), minlength=BIN_COUNT * len(low))
        histograms.append(counts.reshape(-1, BIN_COUNT) / len(cells))
    return np.array(histograms, np.float32)
