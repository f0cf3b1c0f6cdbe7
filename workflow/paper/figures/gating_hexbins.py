"""cytometree's Fig 3: the four memory classes of CD4 T cells, by manual and by automatic gates."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.patches import Patch

from halx.io.archive import read_archive
from halx.plotting.figures.gating_agreement import draw_hexbins
from halx.plotting.style import create_figure, get_cluster_colour
from halx.populations.store import read_leaves
from halx.statistics.scores.agreement import build_contingency_table
from workflow.paper.exhibit import SETTINGS_LABELS, ExhibitValues, save_with_note, write_result

MEMORY_CLASSES = ("CD4 Naive", "CD4 Central Memory", "CD4 Effector Memory", "CD4 Effector")
OTHER_LABEL = "Another population"


def plot_memory_classes(
    output_directory: Path,
    matrices: Path,
    populations: Sequence[str],
    markers: Sequence[str],
    sheet: Mapping[str, Mapping[str, str]],
    labels: Mapping[str, Path],
    data_label: str,
) -> None:
    """Write Fig 3: CCR7 against CD45RA for each sample of `sheet`, by manual and by automatic class.

    `matrices` holds the cells, whose columns are `markers`, and the manual labels, which index `populations`
    from 1. `labels` gives the directory of cytometree's labels for each setting.
    """
    arrays = read_archive(matrices)[1]
    # From a manual label to a class, counted from 1.
    class_by_label = np.array([(*MEMORY_CLASSES, name).index(name) + 1 for name in ("", *populations)])
    titles = ["Manual", *(SETTINGS_LABELS[settings_name].capitalize() for settings_name in labels)]
    figure = create_figure(7, 0.5 + 1.9 * len(sheet))
    panels = figure.subplots(len(sheet), len(titles), sharex="row", sharey="row", squeeze=False)
    agreements: dict[str, list[float]] = {title: [] for title in titles[1:]}
    for row_axes, (sample, sheet_row) in zip(panels, sheet.items(), strict=True):
        manual_classes = class_by_label[arrays[f"{sample}/manual"]]
        is_visible = manual_classes <= len(MEMORY_CLASSES)
        assignments = [manual_classes]
        for title, path in zip(titles[1:], labels.values(), strict=True):
            leaves = np.unique(read_leaves(path, sample), return_inverse=True)[1]
            majority_rows = build_contingency_table(manual_classes, leaves)[1:].argmax(axis=0)
            assignments.append(np.unique(manual_classes)[majority_rows][leaves])
            agreements[title].append(np.mean(assignments[-1][is_visible] == manual_classes[is_visible]))
        x, y = arrays[f"{sample}/cells"][is_visible][:, [markers.index("CCR7"), markers.index("CD45RA")]].T
        for axes, title, cell_classes in zip(row_axes, titles, assignments, strict=True):
            draw_hexbins(axes, x, y, cell_classes[is_visible])
            axes.set_title(f"{title}: {sheet_row['subject']}, no. {sheet_row['replicate']}", fontsize=8)
            axes.set_xlabel("CCR7")
        row_axes[0].set_ylabel("CD45RA")
    legend_handles = [
        Patch(color=get_cluster_colour(index), label=name)
        for index, name in enumerate((*MEMORY_CLASSES, OTHER_LABEL))
    ]
    figure.legend(
        handles=legend_handles,
        loc="outside upper center",
        ncols=len(legend_handles),
        fontsize=7,
        columnspacing=1,
    )
    note = (
        "The manually gated CD4 T cells, by subject and replicate. Each leaf takes the colour of the manual gate "
        "that holds most of its cells, so this shows borders, not annotation."
    )
    save_with_note(figure, output_directory, "fig3", f"{data_label}. {note}")
    values: ExhibitValues = {
        "Cells in their manual class": {
            settings_name: f"{np.mean(fractions):.1%}" for settings_name, fractions in agreements.items()
        }
    }
    write_result(output_directory, note, values)
