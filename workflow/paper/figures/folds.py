"""The figure that shows why folds must hold out whole subjects."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from halx.io.tables import read_result, write_table
from halx.plotting.layout import compute_jitter
from halx.plotting.style import DEFAULT_PALETTE, create_figure
from workflow.paper.exhibit import ExhibitValues, save_with_note, write_result

CONDITIONS = [(groups, folds) for groups in ("true", "shuffled") for folds in ("cell", "subject")]


def plot_fold_comparison(output_directory: Path, tables: Sequence[Path], data_labels: Sequence[str]) -> None:
    """Plot the AUCs in `tables` by grouping and fold unit. `data_labels` describe the data of each table."""
    tables_by_title = {
        label.partition(":")[0]: read_result(path) for label, path in zip(data_labels, tables, strict=True)
    }
    figure = create_figure(7, 3.3)
    panels = figure.subplots(1, len(tables_by_title), sharey=True, squeeze=False)[0]
    values: ExhibitValues = {}
    for axes, (title, table) in zip(panels, tables_by_title.items(), strict=True):
        axes.axhline(0.5, color="#777777", linewidth=0.6, linestyle="--")
        for x, (groups, fold_unit) in enumerate(CONDITIONS):
            auc = table["cell_auc"][(table["groups"] == groups) & (table["folds"] == fold_unit)]
            axes.plot(
                x + 0.5 * compute_jitter(len(auc)),
                auc,
                "o",
                ms=3,
                mew=0,
                alpha=0.7,
                color=DEFAULT_PALETTE[1 - x % 2],
            )
            axes.hlines(auc.mean(), x - 0.35, x + 0.35, "black", linewidth=1.2)
            text = f"{auc.mean():.2f} (highest {auc.max():.2f})" if len(auc) else "too few subjects"
            values.setdefault(f"{groups.capitalize()} groups, folds by {fold_unit}", {})[title] = text
        axes.set_xticks(
            range(len(CONDITIONS)), [f"{groups}\nby {fold_unit}" for groups, fold_unit in CONDITIONS]
        )
        axes.set(title=title, xlabel="Groups, and folds")
    panels[0].set_ylabel("AUC over cells")
    note = (
        "Mean AUC over the clusters of HAL-x's main depth, with its defaults. Shuffles move whole subjects between "
        "groups within a batch, which leaves nothing to find."
    )
    save_with_note(
        figure,
        output_directory,
        "folds",
        f"{'; '.join(data_labels)}. A dot for each cluster and shuffle. {note}",
    )
    write_table(
        output_directory / "auc.tsv",
        pd.concat(table.assign(data=title) for title, table in tables_by_title.items()),
    )
    write_result(output_directory, note, values)
