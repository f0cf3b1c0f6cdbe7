"""Batch alignment, fitted to a seeded subsample of the reference samples, and its effect on every sample."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.io.archive import read_metadata
from halx.io.tables import write_table
from halx.numerics.arrays import Float32Array, Float64Array
from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng, subsample_rows
from halx.preprocessing.alignment.fit import (
    MIN_POPULATION_CELLS,
    assign_populations,
    compute_population_quantiles,
    fit_alignment,
)
from halx.preprocessing.alignment.model import Alignment
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

PERCENTILES = np.arange(1, 100) / 100
DECILES = np.arange(1, 10) / 10
MAX_MARKERS_IN_NAME = 3


def align_batches(
    cells: CellFiles,
    sample_batches: Mapping[str, str],
    references: Sequence[str],
    model: Path | None,
    cells_per_batch: int,
    seed: int,
    alignment: Path,
    table: Path,
    by_population: Path,
) -> None:
    """Fit an alignment to at most `cells_per_batch` cells of the `references` in each batch.

    `sample_batches` maps each sample to its batch. With a saved `model`, the target is that of its training cells.
    The fit is written to `alignment` as JSON. The quantiles of all samples before and after it are written to
    `table` by batch, and to `by_population` by batch and population.
    """
    cohort = CohortCells(cells)
    markers = cohort.markers
    guides = [marker.name for marker in cells.preparation.select_roles("type").markers]
    batches = sorted(set(sample_batches.values()))

    def subsample_batch(samples: Sequence[str], batch: str) -> Float32Array:
        """Return a subsample (cells, markers) of those of `samples` that are in `batch`."""
        batch_samples = [sample for sample in samples if sample_batches[sample] == batch]
        return _subsample_samples(cohort, batch_samples, cells_per_batch, seed)

    saved_alignment = Alignment.from_dict(read_metadata(model)["extra"]["alignment"]) if model else None
    reference_cells = {batch: subsample_batch(references, batch) for batch in batches}
    fitted_alignment = fit_alignment(reference_cells, markers, guides, seed, saved_alignment)
    alignment.write_text(json.dumps(fitted_alignment.to_dict()))

    are_all_references = list(references) == cohort.sample_names
    population_names = _build_population_names(fitted_alignment)
    guide_columns = [markers.index(guide) for guide in fitted_alignment.guides]
    batch_tables, population_tables = [], []
    for batch, centres in zip(batches, fitted_alignment.centres, strict=True):
        before = reference_cells[batch] if are_all_references else subsample_batch(cohort.sample_names, batch)
        after = fitted_alignment.align_cells(before, batch, markers)
        batch_tables.append(_tabulate_quantiles(before, after, markers, batch, PERCENTILES))
        labels = assign_populations(before[:, guide_columns], centres)
        sizes = np.bincount(labels)
        for population in np.flatnonzero(sizes >= MIN_POPULATION_CELLS):
            is_member = labels == population
            rows = _tabulate_quantiles(before[is_member], after[is_member], markers, batch, DECILES)
            fraction = sizes[population] / len(labels)
            population_tables.append(rows.assign(population=population_names[population], fraction=fraction))

    batch_table = pd.concat(batch_tables)
    in_panel_order = batch_table.sort_values(
        "marker", key=lambda names: names.map(markers.index), kind="stable"
    )
    write_table(table, in_panel_order)
    columns = ["population", "fraction", *batch_table.columns]
    population_table = pd.concat(population_tables) if population_tables else pd.DataFrame(columns=columns)
    write_table(by_population, population_table[columns])


def _subsample_samples(
    cohort: CohortCells, samples: Sequence[str], max_cells: int, seed: int
) -> Float32Array:
    """Return at most `max_cells` retained cells × markers, in equal numbers from each of `samples`."""
    cell_counts = [cohort.retained_counts[sample] for sample in samples]
    # No file contributes more cells than the median file has, so a large file cannot outweigh the rest.
    median_count = sorted(cell_counts)[(len(cell_counts) - 1) // 2]
    quotas = allocate_equal_quotas(np.minimum(cell_counts, median_count).tolist(), max_cells)
    subsamples = []
    for sample, cell_count, quota in zip(samples, cell_counts, quotas, strict=True):
        selected_indices = subsample_rows(cell_count, quota, create_sample_rng(seed, f"alignment {sample}"))
        retained_rows = np.flatnonzero(cohort.get_retained_mask(sample))
        subsamples.append(cohort.read_cells(sample, retained_rows[selected_indices]))
    return np.concatenate(subsamples)


def _tabulate_quantiles(
    before: Float32Array, after: Float32Array, markers: Sequence[str], batch: str, levels: Float64Array
) -> pd.DataFrame:
    """Return a row for each marker and quantile level, of cells × `markers` `before` and `after` alignment."""
    table = pd.DataFrame(
        {"marker": np.repeat(markers, len(levels)), "batch": batch, "quantile": np.tile(levels, len(markers))}
    )
    labels = np.zeros(len(before), np.intp)
    for column, cells in {"before": before, "after": after}.items():
        [quantiles] = compute_population_quantiles(cells, labels, 1, levels)
        table[column] = quantiles.ravel("F").astype(np.float32)
    return table


def _build_population_names(alignment: Alignment) -> list[str]:
    """Return each population's number, with the guides in which it most exceeds the median population."""
    centres = alignment.centres.mean(axis=0)
    excesses = centres - np.median(centres, axis=0)
    names = []
    for number, excess in enumerate(excesses, 1):
        brightest_indices = np.argsort(-excess)[:MAX_MARKERS_IN_NAME]
        terms = [
            f"{alignment.guides[index]}+"
            for index in brightest_indices
            if excess[index] > 0.25 * excesses.max()
        ]
        names.append(f"{number}: {' '.join(terms) or 'no bright marker'}")
    return names
