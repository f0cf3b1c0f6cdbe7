"""cytometree's Fig 6: where the variance of HIPC's populations comes from, by manual and automatic gates."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from halx.io.archive import read_archive
from halx.io.tables import read_result, write_table
from halx.plotting.figures.variability import VARIANCE_COMPONENT_LABELS, draw_variance_components
from halx.plotting.style import create_figure
from halx.statistics.variability.components import estimate_variance_components
from workflow.paper.exhibit import SETTINGS_LABELS, ExhibitValues, save_with_note, write_result
from workflow.paper.figures.gating_example import compute_manual_fractions


def plot_variance_components(
    output_directory: Path,
    matrices: Path,
    populations: Sequence[str],
    sheet: Mapping[str, Mapping[str, str]],
    counts: Mapping[str, Path],
    data_label: str,
) -> None:
    """Write Fig 6: the variance of each of `populations` between the subjects and centres of `sheet`.

    Manual labels come from the archive `matrices`, and automatic counts from the tables in `counts`.
    """
    arrays = read_archive(matrices)[1]
    design = pd.DataFrame(sheet).T
    manual_by_sample = {
        sample: compute_manual_fractions(arrays[f"{sample}/manual"], populations) for sample in sheet
    }
    fractions = {"Manual": pd.DataFrame(manual_by_sample).T}
    for settings_name, path in counts.items():
        table = read_result(path).query("kind == 'phenotype'")
        by_sample = table.pivot(index="sample", columns="population", values="fraction")
        fractions[SETTINGS_LABELS[settings_name].capitalize()] = by_sample.reindex(design.index)
    components = pd.DataFrame(
        {"method": method, "population": name}
        | asdict(estimate_variance_components(table[name], design["subject"], design["centre"]))
        for method, table in fractions.items()
        for name in populations
        if "Activated" not in name  # the paper leaves these out, as too rare
    )
    write_table(output_directory / "components.tsv", components)
    components.loc[~components["converged"], list(VARIANCE_COMPONENT_LABELS)] = float("nan")

    figure = create_figure(7.2, 3)
    panels = figure.subplots(1, len(fractions), sharex=True, sharey=True)
    values: ExhibitValues = {}
    for axes, (method, rows) in zip(panels, components.groupby("method", sort=False), strict=True):
        draw_variance_components(axes, rows.assign(converged=True))
        for y, row in enumerate(rows.itertuples()):
            total_variance = row.var_subject + row.var_centre + row.var_residual
            count_label = f"n = {row.samples}" if row.left_out else ""
            annotation = count_label if row.converged else "no fit"
            axes.text(
                0 if pd.isna(total_variance) else total_variance, y, f" {annotation}", va="center", fontsize=7
            )
        axes.set(title=method, xlabel="Variance of the logit")
        for column, name in VARIANCE_COMPONENT_LABELS.items():
            median = rows[column].median()
            values.setdefault(f"{name} variance, median", {})[str(method)] = (
                "no fit" if pd.isna(median) else f"{median:.3f}"
            )
    panels[0].margins(x=0.2)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    note = (
        "Crossed random effects by REML, for eight populations. A sample in which a population is empty or "
        "unresolved is left out; n is then the number that remain."
    )
    save_with_note(figure, output_directory, "fig6", f"{data_label}. {note}")
    write_result(output_directory, note, values)
