"""cytometree's Figs 1, 2 and 4 and Table 1, on one HIPC sample."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.cytometree.tree import GatingTree
from halx.io.archive import read_archive
from halx.io.tables import read_result, write_table
from halx.plotting.figures.gating import plot_annotation, plot_gating_tree, plot_mixtures
from workflow.paper.exhibit import SETTINGS_LABELS, ExhibitValues, save_with_note, write_result
from workflow.paper.parameters import GatingTreeFiles

type Trees = Mapping[str, GatingTreeFiles]
type Arrays = Mapping[str, NDArray]

METHOD_DESCRIPTIONS = {
    "paper": "the paper's rule, t = 0.1",
    "defaults": "halx's defaults, which gate in valleys",
}
AXIS_NOTES = {"fig1": "Across: the marker's transformed intensity. Up: density."}
NOTE = f"Paper's settings: {METHOD_DESCRIPTIONS['paper']}. Defaults: gates in valleys."


def _plot_each_tree(
    output_directory: Path,
    stem: str,
    trees: Trees,
    data_label: str,
    plot_tree: Callable[[GatingTree, Arrays, list[str]], Figure],
) -> dict[str, tuple[GatingTree, list[str]]]:
    """Save the figure that `plot_tree` makes of each of `trees`, and return each tree and its markers by title."""
    trees_by_title = {}
    for settings_name, paths in trees.items():
        metadata, gate_arrays = read_archive(paths["gates"])
        tree = GatingTree.from_arrays(gate_arrays)
        markers = metadata["markers"]
        trees_by_title[SETTINGS_LABELS[settings_name].capitalize()] = tree, markers
        arrays = {**read_archive(paths["subsample"])[1], "annotation": gate_arrays["annotation"]}
        figure = plot_tree(tree, arrays, markers)
        save_with_note(
            figure,
            output_directory,
            f"{stem}_{settings_name}",
            f"{data_label}. Grown with {METHOD_DESCRIPTIONS[settings_name]}. {AXIS_NOTES.get(stem, '')}",
        )
    return trees_by_title


def write_mixture_exhibit(output_directory: Path, trees: Trees, data_label: str) -> None:
    """Write Fig 1: the mixtures fitted at the first nodes of each of `trees`."""
    trees_by_title = _plot_each_tree(
        output_directory,
        "fig1",
        trees,
        data_label,
        lambda tree, arrays, marker_names: plot_mixtures(tree, arrays["cells"], arrays["leaf"], marker_names),
    )
    values: ExhibitValues = {"First gate": {}, "Its D": {}, "Second gates": {}}
    for column, (gating_tree, markers) in trees_by_title.items():
        node_markers = [markers[marker] if marker >= 0 else "none" for marker in gating_tree.marker]
        values["First gate"][column] = node_markers[0]
        values["Its D"][column] = float(gating_tree.gain[0])
        values["Second gates"][column] = (
            f"{node_markers[1]}, {node_markers[gating_tree.positive[0]]}" if node_markers[1:] else "none"
        )
    write_result(output_directory, NOTE, values)


def write_tree_exhibit(output_directory: Path, trees: Trees, data_label: str) -> None:
    """Write Fig 2: a diagram of each of `trees`."""
    trees_by_title = _plot_each_tree(
        output_directory,
        "fig2",
        trees,
        data_label,
        lambda tree, _, marker_names: plot_gating_tree(tree, marker_names),
    )
    leaf_counts = {title: len(tree.leaf_nodes) for title, (tree, _) in trees_by_title.items()}
    write_result(output_directory, NOTE, {"Leaves": leaf_counts})


def write_annotation_exhibit(output_directory: Path, trees: Trees, data_label: str) -> None:
    """Write Fig 4: the marker annotation of the leaves of each of `trees`."""

    def plot_tree(_: GatingTree, arrays: Arrays, markers: list[str]) -> Figure:
        """Plot the annotation in `arrays` on `markers`; the tree is unused."""
        return plot_annotation(arrays["cells"], arrays["leaf"], arrays["annotation"], markers)

    _plot_each_tree(output_directory, "fig4", trees, data_label, plot_tree)
    write_result(output_directory, NOTE)


def plot_gating_example(fig1: Path, fig2: Path, fig4: Path, trees: Trees, data_label: str) -> None:
    """Write the exhibits of `trees` to the directories `fig1`, `fig2` and `fig4`, noting `data_label`."""
    write_mixture_exhibit(fig1, trees, data_label)
    write_tree_exhibit(fig2, trees, data_label)
    write_annotation_exhibit(fig4, trees, data_label)


def compute_manual_fractions(
    manual_labels: NDArray[np.integer], populations: Sequence[str]
) -> dict[str, float]:
    """Return the fraction of events in each of `populations`.

    `manual_labels`, of shape (events,), are HIPC's labels, from 1. The denominator is all events, as in the
    automatic fractions.
    """
    counts = np.bincount(manual_labels, minlength=len(populations) + 1)[1:]
    return dict(zip(populations, (counts / len(manual_labels)).tolist(), strict=True))


def write_phenotype_table(
    output_directory: Path,
    matrices: Path,
    populations: Sequence[str],
    sample: str,
    counts: Mapping[str, Path],
) -> None:
    """Write Table 1: the percentage of `sample` in each of `populations`.

    Manual labels come from the archive `matrices`, and automatic counts from the tables in `counts`.
    """
    columns = {
        "Manual, %": compute_manual_fractions(read_archive(matrices)[1][f"{sample}/manual"], populations)
    }
    for settings_name, path in counts.items():
        table = read_result(path)
        rows = table[(table["sample"] == sample) & (table["kind"] == "phenotype")]
        title = f"{SETTINGS_LABELS[settings_name].capitalize()}, %"
        columns[title] = rows.set_index("population")["fraction"].to_dict()
    percentages = {
        title: [100 * fractions[name] for name in populations] for title, fractions in columns.items()
    }
    write_table(output_directory / "table1.tsv", {"population": populations, **percentages})
    values: ExhibitValues = {
        name: {
            title: "unresolved" if np.isnan(column[row]) else column[row]
            for title, column in percentages.items()
        }
        for row, name in enumerate(populations)
    }
    write_result(output_directory, f"{NOTE} The defaults share one tree across the cohort.", values)
