"""The figures of automatic gates against manual ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from halx.cytometree.tree import GatingTree
from halx.io.archive import read_archive
from halx.io.tables import read_result
from halx.numerics.sampling import create_sample_rng, subsample_rows
from halx.pipeline.job import run_job
from halx.plotting.figures.gating_agreement import (
    add_background_label,
    build_tree_views,
    plot_hexbins,
    plot_scores_by_centre,
)
from halx.plotting.layout import draw_title
from halx.plotting.style import save_figure
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

MAX_HEXBIN_CELLS = 20_000


def write_agreement_figures(
    cells: CellFiles,
    gates: Path,
    manual_files: SourceFiles,
    automatic_labels: Path,
    scores: Path,
    samples: Sequence[str],
    centres: Mapping[str, str],
    seed: int,
    simulated: bool,
    hexbins: Path,
    by_centre: Path,
) -> None:
    """Plot one sample's manual gates beside `automatic_labels` as `hexbins`, and `scores` by `centres` as `by_centre`.

    The sample is the first of `samples` whose gates in `manual_files` are resolved. `seed` subsamples its cells.
    """
    metadata, tree_arrays = read_archive(gates)
    markers = metadata["markers"]
    populations, resolved_samples = read_populations(manual_files.populations).select_resolved(samples)
    sample = (resolved_samples or samples)[0]
    label_by_leaf, names = populations.encode_terminal_populations()
    labels, names = add_background_label(label_by_leaf[read_leaves(manual_files.labels, sample)], names)
    gated_rows = np.flatnonzero(labels > 0)
    rows = gated_rows[subsample_rows(len(gated_rows), MAX_HEXBIN_CELLS, create_sample_rng(seed, sample))]
    subsample = CohortCells(cells).read_cells(sample, rows, markers)
    views = build_tree_views(GatingTree.from_arrays(tree_arrays), subsample, markers)
    figure = plot_hexbins(
        subsample, markers, views, labels[rows], read_leaves(automatic_labels, sample)[rows], names
    )
    draw_title(figure, f"Sample {sample}")
    save_figure(figure, hexbins.with_suffix(""), simulated)
    save_figure(plot_scores_by_centre(read_result(scores), centres), by_centre.with_suffix(""), simulated)


if __name__ == "__main__":
    run_job(snakemake, write_agreement_figures)
