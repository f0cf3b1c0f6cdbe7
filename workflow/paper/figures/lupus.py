"""HAL-x's Fig 6B to 6E and Fig S2, from what the workflow wrote for the lupus cohort."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from halx.cohort.sample_sheet import Sample
from halx.hal.tree import MergeTree
from halx.io.tables import read_result
from halx.plotting.colours import assign_population_colours
from halx.plotting.data.dendrogram import sort_by_tree_order
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.plotting.figures.auc import plot_auc
from halx.plotting.figures.embedding import draw_embedding
from halx.plotting.figures.heatmap import build_cluster_heatmap_data, plot_heatmap
from halx.plotting.layout import ColourLegend, add_axes, create_fixed_figure, format_depth_title
from halx.plotting.style import DEFAULT_PALETTE, create_figure
from halx.populations.store import read_leaf_counts, read_populations
from halx.preprocessing.cleaning.pregating import apply_pregates
from halx.preprocessing.gate_subsamples import MAX_PLOTTED_EVENTS
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from workflow.paper.exhibit import (
    SETTINGS_LABELS,
    ExhibitValues,
    describe_paper_and_defaults,
    describe_settings,
    get_embedding_name,
    save_with_note,
    write_result,
)
from workflow.paper.parameters import LupusRun

PUBLISHED_CV_SCORE = 0.7
PANEL_INCHES = 3.2
MAX_NUMBERED_CLUSTERS = 50  # more clusters' numbers would hide the cells


def plot_lupus_findings(output_directory: Path, runs: Mapping[str, LupusRun], data_label: str) -> None:
    """Write Fig 6B to 6E for each of `runs`: the embeddings, heatmap, AUCs and driving markers."""
    values: ExhibitValues = {}
    for settings_name, run in runs.items():
        title = SETTINGS_LABELS[settings_name].capitalize()
        note = f"{data_label}. {title}: {describe_settings(run['settings'])}."
        embedding_sample = EmbeddingSample.load(run["embedding_sample"])
        tree = MergeTree.load(run["model"])
        populations = read_populations(run["populations"])

        colours = assign_population_colours(populations)
        figure = create_fixed_figure(
            2 * PANEL_INCHES + 0.9, (PANEL_INCHES + 0.65) * (len(populations.depths) // 2 + 1)
        )
        for index, (depth, clusters) in enumerate(populations.depths.items()):
            axes = add_axes(
                figure,
                0.35 + (PANEL_INCHES + 0.45) * (index % 2),
                0.3 + (PANEL_INCHES + 0.65) * (index // 2),
                PANEL_INCHES,
                PANEL_INCHES,
            )
            method = get_embedding_name(run["settings"])
            is_numbered = len(clusters) <= MAX_NUMBERED_CLUSTERS
            draw_embedding(
                axes,
                embedding_sample.coordinates,
                embedding_sample.leaf,
                clusters,
                method,
                colours,
                is_numbered,
            )
            axes.set_title(format_depth_title(depth, len(clusters)))
        grid_row, grid_column = divmod(len(populations.depths), 2)
        axes = add_axes(
            figure,
            0.7 + (PANEL_INCHES + 0.45) * grid_column,
            0.5 + (PANEL_INCHES + 0.65) * grid_row,
            PANEL_INCHES - 0.4,
            PANEL_INCHES - 0.5,
        )
        cv_scores = np.linspace(0.5, 1, 501)
        axes.plot(cv_scores, [tree.count_clusters(score) for score in cv_scores], color="black", linewidth=1)
        axes.plot(
            list(map(float, populations.depths)),
            list(map(len, populations.depths.values())),
            "o",
            color="black",
            ms=4,
        )
        axes.set(xlabel="cv-score", ylabel="Clusters", ylim=(0, None))
        save_with_note(figure, output_directory, f"fig6b_{settings_name}", note)

        main_clusters = sort_by_tree_order(populations.depths[populations.main], tree)
        leaf_counts = read_leaf_counts(run["leaf_counts"], populations.n_leaves)[1]
        heatmap_data = build_cluster_heatmap_data(
            embedding_sample,
            embedding_sample.compute_marker_order(tree.leaves[-1]),
            main_clusters,
            leaf_counts,
        )
        figure = plot_heatmap(
            heatmap_data,
            ColourLegend.from_clusters(main_clusters, colours),
            format_depth_title(populations.main, len(main_clusters)),
        )
        save_with_note(figure, output_directory, f"fig6c_{settings_name}", note)

        auc = read_result(run["auc"])
        save_with_note(
            plot_auc(auc, list(populations.depths), colours), output_directory, f"fig6d_{settings_name}", note
        )
        for path in (run["drivers"], run["drivers"].with_suffix(".pdf")):
            path.copy(output_directory / f"fig6e_{settings_name}{path.suffix}")

        best_row = auc.iloc[0]
        is_tested = best_row["status"] == "tested"
        best_cluster = "none could be tested"
        subject_auc = ""
        if is_tested:
            best_cluster = f"{best_row['cluster']}: {best_row['name']}"
            subject_auc = f"{best_row['auc']:.2f} ({best_row['ci_low']:.2f} to {best_row['ci_high']:.2f})"
        run_values = {
            "Cells": int(leaf_counts.sum()),
            f"Clusters at cv-score {PUBLISHED_CV_SCORE}": tree.count_clusters(PUBLISHED_CV_SCORE),
            "Clusters at the automatic depth": f"{len(main_clusters)} (cv-score {populations.main})",
            "Best cluster": best_cluster,
            "Its AUC over cells": best_row["cell_auc"] if is_tested else "",
            "Its AUC over subjects": subject_auc,
            "Its markers": best_row["markers"],
        }
        for row, value in run_values.items():
            values.setdefault(row, {})[title] = value
    write_result(
        output_directory,
        f"AUCs are in held-out subjects. {describe_paper_and_defaults(runs['paper']['settings'])}",
        values,
    )


def plot_lupus_pregates(
    output_directory: Path, sample: Sample, preparation: Preparation, data_label: str
) -> None:
    """Write Fig S2: a panel for each pre-gate of `preparation`, on the events of `sample` that reach it."""
    is_retained, losses, gate_subsamples = apply_pregates(SampleCells(sample.file, preparation))
    figure = create_figure(2.6 * len(losses), 2.9)
    input_count = len(is_retained)
    for axes, loss, (axis_labels, points) in zip(
        figure.subplots(1, len(losses), squeeze=False)[0], losses, gate_subsamples, strict=True
    ):
        for membership, colour, label in (
            (0, DEFAULT_PALETTE[5], "removed"),
            (1, DEFAULT_PALETTE[0], "kept"),
        ):
            axes.plot(*points[points[:, 2] == membership, :2].T, "o", ms=2, mew=0, color=colour, label=label)
        axes.set_title(
            f"{loss.gate}: {1 - loss.removed / max(input_count, 1):.1%} of {input_count:,} kept", fontsize=9
        )
        axes.set_xlabel(axis_labels[0], fontsize=8)
        axes.set_ylabel(axis_labels[1], fontsize=8)
        input_count -= loss.removed
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=4)
    note = (
        f"Sample {sample.name}. Each panel has up to {MAX_PLOTTED_EVENTS:,} events, and stains are on "
        f"an arcsinh scale."
    )
    save_with_note(figure, output_directory, "s2", f"{data_label}. {note}")
    write_result(output_directory, note, {"Events kept, in this sample": {"": f"{is_retained.mean():.1%}"}})
