"""F-measures against manual gates: cytometree's Table 2 and Fig 5."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from halx.io.archive import read_archive
from halx.io.tables import write_table
from halx.plotting.figures.gating_agreement import plot_scores_by_centre
from halx.populations.model import PREGATED_LEAF
from halx.populations.store import read_leaves
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure
from workflow.paper.exhibit import SETTINGS_LABELS, ExhibitValues, save_with_note, write_result
from workflow.paper.parameters import FlowcapSet


def write_flowcap_table(output_directory: Path, data_sets: Sequence[FlowcapSet], has_all_sets: bool) -> None:
    """Write Table 2: the mean F-measure on each of `data_sets`, and their mean if `has_all_sets`."""
    rows = []
    for data_set in data_sets:
        for sample in data_set["samples"]:
            manual_labels = read_leaves(data_set["manual"], sample)
            is_retained = manual_labels != PREGATED_LEAF
            for method, label_directory in data_set["labels"].items():
                table = build_contingency_table(
                    manual_labels[is_retained], read_leaves(label_directory, sample)[is_retained]
                )
                rows.append((data_set["title"], sample, method, table.shape[1], compute_f_measure(table)))
    scores = pd.DataFrame(rows, columns=["data", "sample", "method", "leaves", "f_measure"])
    write_table(output_directory / "f_measures.tsv", scores)
    means = scores.pivot_table("f_measure", "method", "data", sort=False)
    if has_all_sets:
        means["Mean"] = means.mean(axis=1)
    note = (
        "Mean F-measure over samples, without scatter channels. Rows with a threshold t use the paper's rule on each "
        "sample; the defaults gate in valleys, with one tree for the cohort."
    )
    write_result(output_directory, note, means.to_dict("index"))


def plot_f_measure_by_centre(
    output_directory: Path,
    matrices: Path,
    sheet: Mapping[str, Mapping[str, str]],
    labels: Mapping[str, Path],
    flowsom: Path | None,
    data_label: str,
) -> None:
    """Write Fig 5: the F-measure of each sample of `sheet` against the manual labels in `matrices`, by centre.

    `labels` gives the directory of cytometree's labels for each setting. `flowsom` is the archive of FlowSOM's
    labels, or None if it has not been run.
    """
    arrays = read_archive(matrices)[1]
    flowsom_labels = read_archive(flowsom)[1] if flowsom else {}
    rows = []
    for sample in sheet:
        clusters_by_method = {
            f"cytometree, {SETTINGS_LABELS[settings_name]}": read_leaves(path, sample)
            for settings_name, path in labels.items()
        }
        if flowsom:
            clusters_by_method["FlowSOM"] = flowsom_labels[f"{sample}/FlowSOM"]
        for method, clusters in clusters_by_method.items():
            table = build_contingency_table(arrays[f"{sample}/manual"], clusters)
            rows.append((sample, method, "f_measure", compute_f_measure(table)))
    scores = pd.DataFrame(rows, columns=["sample", "method", "metric", "value"])
    write_table(output_directory / "f_measures.tsv", scores)
    # In this order, the settings have the colours that they have in the other figures.
    method_order = [
        f"cytometree, {SETTINGS_LABELS[settings_name]}" for settings_name in reversed(list(labels))
    ]
    if flowsom:
        method_order.append("FlowSOM")
    ordered_scores = scores.astype({"method": pd.CategoricalDtype(method_order)})
    figure = plot_scores_by_centre(
        ordered_scores, {sample: sheet_row["centre"] for sample, sheet_row in sheet.items()}
    )
    figure.axes[0].set_xlabel("Centre")
    note = "Mean F-measure over samples. The paper's settings are its rule at t = 0.1. " + (
        "FlowSOM has 10 metaclusters, as many as there are manual gates (a guess; the paper gives none)."
        if flowsom
        else "FlowSOM has not been run: see the target paper_peers."
    )
    save_with_note(
        figure,
        output_directory,
        "fig5",
        f"{data_label}. {note.replace('Mean F-measure over samples', 'Lines join one sample')}",
    )
    values: ExhibitValues = {
        method: {"": method_rows["value"].mean()}
        for method, method_rows in scores.groupby("method", sort=False)
    }
    values.setdefault("FlowSOM", {"": None})
    write_result(output_directory, note, values)
