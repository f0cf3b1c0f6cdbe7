"""HAL-x's Fig 5: run time against the number of cells."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from halx.io.tables import read_result, write_table
from halx.plotting.style import DEFAULT_PALETTE, create_figure, set_log_scale
from workflow.paper.analyses.gaussian_mixture import MARKER_COUNT, POPULATION_COUNT
from workflow.paper.exhibit import ExhibitValues, describe_paper_and_defaults, save_with_note, write_result
from workflow.paper.parameters import RuntimeLimits

MARKER_SHAPES = "osD^vPh"
COLOURS = (DEFAULT_PALETTE[1], DEFAULT_PALETTE[0], *DEFAULT_PALETTE[2:6], DEFAULT_PALETTE[7])


def plot_runtimes(
    output_directory: Path,
    series: Mapping[str, Path | None],
    limits: RuntimeLimits,
    settings: Mapping[str, Any],
) -> None:
    """Write Fig 5: CPU seconds and mean F1 against the cell count.

    `series` maps each method to its table of times, or to None if it has not been run. `limits` are the sizes
    and caps of the runs, and `settings` the paper's HAL-x settings.
    """
    figure = create_figure(7.2, 4)
    cap_seconds = limits["cap_seconds"]
    time_axes, score_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    time_axes.axhspan(cap_seconds, 3 * cap_seconds, color="#E8E8E8", linewidth=0)
    time_axes.text(0.02, 0.985, "Stopped at a cap", transform=time_axes.transAxes, va="top", fontsize=8)
    values: ExhibitValues = {}
    tables = []
    legend_handles = []
    for index, (method, path) in enumerate(series.items()):
        if path is None:
            values[method] = dict.fromkeys(("Most cells finished", "CPU seconds for those"))
            continue
        table = read_result(path)
        line_options: dict[str, Any] = {"color": COLOURS[index], "marker": MARKER_SHAPES[index], "ms": 4.5}
        tables.append(table.assign(method=method))
        finished_rows = table[table["outcome"] == "finished"]
        capped_rows = table[table["outcome"].str.endswith("cap")]
        time_axes.plot(finished_rows["cells"], finished_rows["cpu_seconds"], **line_options)
        score_axes.plot(
            finished_rows["cells"] * 1.07 ** (index - 3), finished_rows["mean_f1"], lw=0.8, **line_options
        )
        for row in capped_rows.itertuples():
            cap_position = (row.cells * 1.2 ** (index - 3), 1.7 * cap_seconds)
            time_axes.plot(*cap_position, mfc="white", **line_options)
            if len(finished_rows):
                last_row = finished_rows.iloc[-1]
                time_axes.plot(
                    [last_row["cells"], cap_position[0]],
                    [last_row["cpu_seconds"], cap_position[1]],
                    ":",
                    color=line_options["color"],
                    lw=1,
                )
        cap_description = "".join(f", then the {outcome}" for outcome in capped_rows["outcome"])
        values[method] = {
            "Most cells finished": f"{finished_rows['cells'].max() if len(finished_rows) else 0:,}{cap_description}",
            "CPU seconds for those": f"{finished_rows['cpu_seconds'].iloc[-1]:.1f}"
            if len(finished_rows)
            else "",
        }
        legend_handles.append(Line2D([], [], label=method, **line_options))
    for axis in (time_axes.xaxis, time_axes.yaxis, score_axes.xaxis):
        set_log_scale(axis)
    for axes in (time_axes, score_axes):
        powers = range(3, len(str(max(limits["sizes"]))))
        axes.set_xticks([10**power for power in powers], ["10" + "⁰¹²³⁴⁵⁶⁷⁸⁹"[power] for power in powers])
    time_axes.set(xlabel="Cells", ylabel="CPU seconds to fit and label", ylim=(None, 3 * cap_seconds))
    score_axes.set(xlabel="Cells", ylabel="Mean F1", ylim=(0, 1.03))
    figure.legend(handles=legend_handles, loc="outside upper center", ncols=4, fontsize=8)
    note = (
        f"Simulated data: {POPULATION_COUNT} Gaussians in {MARKER_COUNT} dimensions, in memory. One "
        "thread, one run, after a "
        f"warm-up; caps of {cap_seconds:g} CPU seconds and {limits['cap_gb']:g} GB. HDBSCAN and HAL-x with the paper's "
        f"settings train on 1% of the cells (at least 100; 0.5% of 10⁷). {describe_paper_and_defaults(settings)}"
    )
    if None in series.values():
        note += " Peers that are absent have not been run: see the target paper_peers."
    save_with_note(figure, output_directory, "fig5", note)
    write_table(output_directory / "times.tsv", pd.concat(tables))
    write_result(output_directory, note, values)
