"""The figure of HAL-x's Fig S5."""

from pathlib import Path

import numpy as np

from halx.io.archive import read_archive
from halx.plotting.figures.embedding import draw_embedding
from halx.plotting.layout import add_axes, create_fixed_figure
from halx.populations.model import Population
from workflow.paper.analyses.gaussian_mixture import MARKER_COUNT, POPULATION_COUNT
from workflow.paper.exhibit import (
    ExhibitValues,
    describe_settings,
    get_embedding_name,
    save_with_note,
    write_result,
)

PANEL_INCHES = 3.1


def plot_embeddings(output_directory: Path, fits: Path) -> None:
    """Write Fig S5 to `output_directory`, with a panel for each run in the archive `fits`."""
    metadata, arrays = read_archive(fits)
    figure = create_fixed_figure(2 * PANEL_INCHES + 0.9, 2 * PANEL_INCHES + 1.2)
    values: ExhibitValues = {}
    for index, (name, run) in enumerate(metadata["runs"].items()):
        labels = arrays[f"{name}/cluster"]
        method = get_embedding_name(run["settings"])
        clusters = [Population(node, "", (node,)) for node in np.unique(labels).tolist()]
        axes = add_axes(
            figure,
            0.35 + (PANEL_INCHES + 0.45) * (index % 2),
            0.3 + (PANEL_INCHES + 0.6) * (index // 2),
            PANEL_INCHES,
            PANEL_INCHES,
        )
        draw_embedding(axes, arrays[f"{name}/coordinates"], labels, clusters, method)
        title = f"Paper's settings, {name}" if name == method else name
        axes.set_title(f"{'abc'[index]}  {title}: {len(clusters)} clusters")
        for row, value in {
            "Clusters": len(clusters),
            "Mean F1": run["mean_f1"],
            "Agreement with t-SNE (adjusted Rand index)": run["agreement"],
            "CPU seconds to fit and label": f"{run['seconds']:.1f}",
        }.items():
            values.setdefault(row, {})[title] = value
    panel_notes = [
        f"{'abc'[index]}: {describe_settings(run['settings'])}."
        for index, run in enumerate(metadata["runs"].values())
    ]
    note = (
        f"Simulated data: {metadata['cells']:,} cells from {POPULATION_COUNT} Gaussians in "
        f"{MARKER_COUNT} dimensions, of which "
        f"{metadata['downsample']:,} train each model. Each model numbers its own clusters. {' '.join(panel_notes)}"
    )
    save_with_note(figure, output_directory, "s5", note)
    write_result(output_directory, note, values)
