"""Mean F1 on the Levine sets: HAL-x's Table 1, and its course along the cv-score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from halx.hal.tree import CHANCE_ACCURACY, MergeTree
from halx.io.archive import read_archive, read_metadata
from halx.io.tables import read_result, write_table
from halx.plotting.style import DEFAULT_PALETTE, create_figure, set_log_scale
from halx.populations.store import read_leaves
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1
from workflow.paper.exhibit import (
    SETTINGS_LABELS,
    ExhibitValues,
    describe_paper_and_defaults,
    save_with_note,
    write_result,
)
from workflow.paper.parameters import LevineColumn, LevineRun


def score_all_cuts(run: LevineRun, sample: str) -> pd.DataFrame:
    """Return a row for each cut of the tree of `run`, with its cluster count, cv-score and mean F1 on `sample`."""
    tree = MergeTree.load(run["model"])
    manual_labels = read_leaves(run["manual"], sample)
    leaves = read_leaves(run["labels"], sample)
    leaf_table = build_contingency_table(manual_labels, leaves)
    present_leaves = np.unique(leaves)
    automatic_count = tree.count_clusters(read_metadata(run["model"])["cv_score"])
    rows = []
    for cluster_count in range(1, tree.n_leaves + 1):
        cv_score = tree.find_cv_score(cluster_count)
        leaf_clusters = tree.cut_at_score(cv_score)[present_leaves]
        cluster_table = leaf_table @ (leaf_clusters[:, None] == np.unique(leaf_clusters))
        min_cv_score = tree.score[-cluster_count] if cluster_count < tree.n_leaves else CHANCE_ACCURACY
        rows.append(
            (
                cluster_count,
                cv_score,
                min_cv_score,
                compute_mean_f1(cluster_table),
                cluster_count == automatic_count,
            )
        )
    return pd.DataFrame(rows, columns=["clusters", "cv_score", "from_cv_score", "mean_f1", "automatic"])


def _join_data_labels(columns: Sequence[LevineColumn]) -> str:
    """Return the distinct data labels of `columns` as a sentence."""
    return "; ".join(dict.fromkeys(column["data_label"] for column in columns)) + "."


def write_accuracy_table(
    output_directory: Path, columns: Sequence[LevineColumn], settings: Mapping[str, Any]
) -> None:
    """Write Table 1: each method's mean F1 on each of `columns`. `settings` are the paper's HAL-x settings."""
    values: ExhibitValues = {}
    rows = []

    def add_score(method: str, column: LevineColumn, score: float | None, cluster_count: int | None) -> None:
        """Record the mean F1 `score` and `cluster_count` of `method` on the data set of `column`."""
        values.setdefault(method, {})[column["title"]] = score
        rows.append({"method": method, "data": column["title"], "mean_f1": score, "clusters": cluster_count})

    for column in columns:
        sample = column["sample"]
        manual_labels = read_archive(column["matrices"])[1][f"{sample}/manual"]
        values.setdefault("Cells", {})[column["title"]] = len(manual_labels)
        for settings_name, run in column["runs"].items():
            cuts = score_all_cuts(run, sample)
            scores = read_result(run["scores"]).set_index("metric")["value"]
            method = f"HAL-x, {SETTINGS_LABELS[settings_name]}"
            best_cut = cuts.loc[cuts["mean_f1"].idxmax()]
            add_score(method, column, scores["mean_f1"], cuts["clusters"][cuts["automatic"]].item())
            add_score(
                f"{method}, depth picked with the labels", column, best_cut["mean_f1"], best_cut["clusters"]
            )
        for variant, path in column["peers"].items():
            if path is None:
                add_score(variant, column, None, None)
            elif len(labels := read_archive(path)[1][f"{sample}/{variant}"]):
                table = build_contingency_table(manual_labels, labels)
                add_score(variant, column, compute_mean_f1(table), table.shape[1])
            else:
                add_score(variant, column, None, None)
                values[variant][column["title"]] = "crashed"
    write_table(output_directory / "table1.tsv", pd.DataFrame(rows).astype({"clusters": "Int64"}))
    note = (
        "Mean F1 over the gated cells, from one seed. Only gated cells are clustered, except under 'all cells'. "
        f"HAL-x is cut at its automatic depth unless stated. {describe_paper_and_defaults(settings)}"
    )
    write_result(output_directory, note, values)


def plot_f1_by_cv_score(
    output_directory: Path, columns: Sequence[LevineColumn], settings: Mapping[str, Any]
) -> None:
    """Plot the cluster count and mean F1 against the cv-score for each of `columns`.

    `settings` are the paper's HAL-x settings, which the note describes.
    """
    figure = create_figure(7, 4.6)
    panels = figure.subplots(2, len(columns), sharex="col", sharey="row", squeeze=False)
    values: ExhibitValues = {}
    tables = []
    for (count_axes, f1_axes), column in zip(panels.T, columns, strict=True):
        for colour, line_style, (settings_name, run) in zip(
            DEFAULT_PALETTE[1::-1], ("--", "-"), column["runs"].items(), strict=True
        ):
            cuts = score_all_cuts(run, column["sample"])
            tables.append(cuts.assign(data=column["title"], settings=SETTINGS_LABELS[settings_name]))
            automatic_cut = cuts[cuts["automatic"]].iloc[0]
            best_cut = cuts.loc[cuts["mean_f1"].idxmax()]
            line_options = {"color": colour, "linestyle": line_style, "label": SETTINGS_LABELS[settings_name]}
            for axes, metric in ((count_axes, "clusters"), (f1_axes, "mean_f1")):
                axes.step(1 - cuts["from_cv_score"], cuts[metric], where="pre", **line_options)
                axes.plot(
                    1 - automatic_cut["cv_score"], automatic_cut[metric], "o", color=colour, mec="black"
                )
            for name, cut in (
                ("automatic", automatic_cut),
                ("best", best_cut),
                ("every leaf", cuts.iloc[-1]),
            ):
                text = f"{cut['mean_f1']:.2f} ({cut['clusters']} clusters, cv-score {cut['cv_score']:g})"
                values.setdefault(f"Mean F1, {SETTINGS_LABELS[settings_name]}, {name}", {})[
                    column["title"]
                ] = text
        set_log_scale(f1_axes.xaxis)
        ticks = [0.5, 0.9, 0.99, 0.999]
        f1_axes.set_xticks([1 - tick for tick in ticks], map(str, ticks))
        f1_axes.set(xlabel="cv-score", xlim=(0.6, 0.0005), ylim=(0, 1.03))
        count_axes.set_title(column["title"])
    set_log_scale(panels[0, 0].yaxis)
    panels[0, 0].set_ylabel("Clusters")
    panels[1, 0].set_ylabel("Mean F1")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    note = (
        "The cuts of one tree. The automatic depth is chosen without labels. "
        f"{describe_paper_and_defaults(settings)}"
    )
    save_with_note(
        figure,
        output_directory,
        "cv_score",
        f"{_join_data_labels(columns)} Dots mark the automatic depth. {note}",
    )
    write_table(output_directory / "cuts.tsv", pd.concat(tables))
    write_result(output_directory, note, values)
