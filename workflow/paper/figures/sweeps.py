"""The figures of the sweeps: accuracy, stability and cost, side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.io.tables import read_result
from halx.plotting.style import DEFAULT_PALETTE, create_figure, set_log_scale
from workflow.paper.exhibit import ExhibitValues, describe_settings, save_with_note, write_result

METRIC_LABELS = {"mean_f1": "Mean F1", "stability": "Agreement of seeds (ARI)", "cpu_seconds": "CPU seconds"}
FITS_NOTE = f"Gated cells, at the automatic depth. Defaults: {describe_settings({})}."


def _summarise_fits(table: pd.DataFrame, setting: str, row_format: str) -> ExhibitValues:
    """Return the mean metrics of `table` for each data set and level of `setting`, in rows named by `row_format`."""
    values: ExhibitValues = {}
    for (level, title), fits in table.groupby([setting, "data"], sort=setting == "downsample"):
        means = fits[list(METRIC_LABELS)].mean()
        text = f"{means['mean_f1']:.2f} / {means['stability']:.2f} / {means['cpu_seconds']:.1f} s"
        values.setdefault(row_format.format(level), {})[str(title)] = text
    return values


def _format_note(table: pd.DataFrame) -> str:
    """Explain the values that `_summarise_fits` makes of `table`."""
    seed_count = table["seed"].nunique()
    return (
        f"Mean F1 / adjusted Rand index between seeds / CPU time to fit and label, over {seed_count} "
        f"seeds. {FITS_NOTE}"
    )


def plot_downsample_sweep(output_directory: Path, fits: Path, data_labels: Sequence[str]) -> None:
    """Plot each metric in the table `fits` against the downsample size."""
    table = read_result(fits)
    figure = create_figure(7.2, 2.9)
    for axes, (metric, label) in zip(figure.subplots(1, 3), METRIC_LABELS.items(), strict=True):
        for colour, shape, (title, rows) in zip(DEFAULT_PALETTE, "os", table.groupby("data"), strict=False):
            axes.plot(rows["downsample"], rows[metric], shape, ms=3, mew=0, alpha=0.7, color=colour)
            axes.plot(rows.groupby("downsample")[metric].mean(), color=colour, label=title)
        set_log_scale(axes.xaxis)
        axes.set(
            xlabel="Cells in the downsample", ylabel=label, ylim=(0, None if "seconds" in metric else 1.02)
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    save_with_note(
        figure, output_directory, "downsample", f"{'; '.join(data_labels)}. A dot for each seed. {FITS_NOTE}"
    )
    fits.copy(output_directory / "fits.tsv")
    write_result(output_directory, _format_note(table), _summarise_fits(table, "downsample", "{:,} cells"))


def plot_variant_sweep(output_directory: Path, fits: Path, data_labels: Sequence[str]) -> None:
    """Plot each metric in the table `fits` for each variant of the settings."""
    table = read_result(fits)
    figure = create_figure(7.2, 2.9)
    variant_names = list(table["variant"].unique())
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (metric, label) in zip(panels, METRIC_LABELS.items(), strict=True):
        for index, (title, rows) in enumerate(table.groupby("data")):
            y = rows["variant"].map(variant_names.index) + 0.3 * index - 0.15
            axes.plot(
                rows[metric],
                y,
                "os"[index],
                ms=4,
                mew=0,
                alpha=0.8,
                color=DEFAULT_PALETTE[index],
                label=title,
            )
        axes.hlines(
            np.arange(1, len(variant_names)) - 0.5,
            0,
            1,
            "#DDDDDD",
            lw=0.5,
            transform=axes.get_yaxis_transform(),
        )
        axes.set_xlabel(label)
    set_log_scale(panels[2].xaxis)
    panels[0].set_yticks(range(len(variant_names)), variant_names)
    panels[0].set(ylim=(len(variant_names) - 0.5, -0.5), ylabel="Change from the defaults")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    size_note = f"The downsample is {table['downsample'].max():,} cells."
    save_with_note(
        figure,
        output_directory,
        "variants",
        f"{'; '.join(data_labels)}. A dot for each seed. {FITS_NOTE} {size_note}",
    )
    fits.copy(output_directory / "fits.tsv")
    write_result(
        output_directory, f"{_format_note(table)} {size_note}", _summarise_fits(table, "variant", "{}")
    )


def plot_sweeps(
    size_directory: Path, variant_directory: Path, by_size: Path, by_variant: Path, data_labels: Sequence[str]
) -> None:
    """Plot the table `by_size` in `size_directory`, and `by_variant` in `variant_directory`."""
    plot_downsample_sweep(size_directory, by_size, data_labels)
    plot_variant_sweep(variant_directory, by_variant, data_labels)
