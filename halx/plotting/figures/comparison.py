"""Which figures a comparison has, each with the table of its data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.plotting.colours import assign_population_colours
from halx.plotting.figures.auc import plot_auc, plot_drivers
from halx.plotting.figures.comparison_data import (
    SIGNIFICANCE_COLUMNS,
    TEST_KEY_COLUMNS,
    ComparisonResults,
    format_stratum_suffix,
)
from halx.plotting.figures.effects import MAX_PANELS, plot_sample_boxes, plot_sample_scatter, plot_volcano
from halx.plotting.figures.outcomes import plot_roc, plot_survival
from halx.plotting.layout import plot_placeholder, truncate_text
from halx.populations.model import Populations
from halx.populations.sources.hal import HALX_SOURCE
from halx.statistics.comparisons.labels import EvidencePlot
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST, STATE_TEST
from halx.statistics.profiles import MIN_PROFILE_CELLS, CohortProfiles


class NamedFigure(NamedTuple):
    """A `figure` with the `table` of its data, and the `name` of their files."""

    name: str
    figure: Figure
    table: pd.DataFrame


def iter_effect_figures(results: ComparisonResults) -> Iterator[NamedFigure]:
    """Yield the volcano plot, the samples behind the top tests and the ROC, of those that `results` has data for."""
    effect_labels = {ABUNDANCE_TEST: results.design.abundance_effect, STATE_TEST: results.design.state_effect}
    ranked_tests = [results.rank_tests(test_kind).assign(kind=test_kind) for test_kind in effect_labels]
    tests = pd.concat(ranked_tests, ignore_index=True)
    if len(tests):
        yield NamedFigure("volcano", plot_volcano(tests, effect_labels, results.name), tests)
        yield from _iter_evidence_figures(results, tests)
    roc = results.tables.prediction_roc
    if len(roc):
        yield NamedFigure("roc", plot_roc(roc, results.tables.prediction_scores, results.name), roc)


def _iter_evidence_figures(results: ComparisonResults, tests: pd.DataFrame) -> Iterator[NamedFigure]:
    """Yield the samples behind the top ranked `tests`, in the plot that the comparison's kind specifies."""
    evidence_plot = results.kind.evidence_plot
    outcome_label = results.kind.labels.outcome_axis.format(column=results.design.column)
    if evidence_plot is EvidencePlot.KAPLAN_MEIER:
        significance = tests[[*TEST_KEY_COLUMNS, *SIGNIFICANCE_COLUMNS]]
        curves = results.tables.survival_curves.merge(significance, on=TEST_KEY_COLUMNS)
        if len(curves):
            yield NamedFigure("survival", plot_survival(curves, outcome_label, results.name), curves)
        return
    for test_kind in (ABUNDANCE_TEST, STATE_TEST):
        top_tests = results.select_top_tests(tests[tests.kind == test_kind], MAX_PANELS)
        if top_tests.empty:
            continue
        points = results.build_sample_values(test_kind, top_tests)
        title = f"{results.name}: {test_kind}"
        if evidence_plot is EvidencePlot.SCATTER:
            figure = plot_sample_scatter(points, outcome_label, title)
        else:
            visits = [results.design.from_visit, results.design.to_visit] if results.kind.has_visits else []
            figure = plot_sample_boxes(points, visits, results.colours, title)
        yield NamedFigure(test_kind, figure, points)


def iter_separation_figures(
    results: ComparisonResults, clustering: Populations, profiles: CohortProfiles
) -> Iterator[NamedFigure]:
    """Yield the AUCs in `results` of HAL-x's `clustering`, and the top cluster's drivers in its `profiles`."""
    auc = results.tables.auc[results.tables.auc.method == HALX_SOURCE.method]
    colours = assign_population_colours(clustering)
    yield NamedFigure("auc", plot_auc(auc, list(clustering.depths), colours, results.name), auc)
    tested = auc[auc.status == "tested"]
    if tested.empty:
        placeholder = plot_placeholder("No cluster was seen in enough subjects to be tested.")
        yield NamedFigure("drivers", placeholder, results.tables.drivers.head(0))
    else:
        yield _plot_cluster_drivers(results, tested.iloc[0], clustering, profiles)


def _plot_cluster_drivers(
    results: ComparisonResults, test: pd.Series, clustering: Populations, profiles: CohortProfiles
) -> NamedFigure:
    """Plot the driver markers of `test`, a row of auc.tsv, with a table of each sample's means."""
    drivers = results.tables.drivers
    is_of_test = (
        (drivers.method == test.method)
        & (drivers.stratum == test.stratum)
        & (drivers.cluster == test.cluster)
    )
    markers = drivers.marker[is_of_test].unique()
    marker_indices = [results.statistics.markers.index(marker) for marker in markers]
    cluster_index = [cluster.id for cluster in clustering.list_distinct()].index(test.cluster)
    samples = _select_tested_samples(results, test.stratum, profiles.counts[:, cluster_index])
    cells, sample_indices = profiles.get_forest_cells(cluster_index)
    is_tested = np.isin(sample_indices, samples.index)
    cells = cells[is_tested][:, marker_indices]
    sample_indices = sample_indices[is_tested]

    qualifier = "" if test.finding == "yes" else ", not significant"
    title = (
        f"Cluster {test.cluster}{format_stratum_suffix(test.stratum)}, "
        f"{truncate_text(test['name'], 60)}: AUC {test.auc:.2f}{qualifier}"
    )
    if marker_indices:
        is_case = (samples.group[sample_indices] == results.design.case).to_numpy()
        colours = {level: results.colours[level] for level in (results.design.control, results.design.case)}
        figure = plot_drivers(cells, sample_indices, is_case, markers, colours, title)
    else:
        figure = plot_placeholder(title)
    means = pd.DataFrame(cells, sample_indices, markers).groupby(level=0).mean()
    long_means = means.melt(var_name="marker", value_name="mean", ignore_index=False)
    return NamedFigure("drivers", figure, samples[["sample", "subject", "group"]].join(long_means))


def _select_tested_samples(
    results: ComparisonResults, stratum: str, cell_counts: NDArray[np.integer]
) -> pd.DataFrame:
    """Return the samples of `stratum` that a forest used: with enough `cell_counts` and, if paired, a partner too."""
    samples = results.get_design_samples(stratum)
    samples = samples[cell_counts[samples.index] >= MIN_PROFILE_CELLS]
    if results.tables.design.set_index("stratum").design[stratum] != "paired":
        return samples
    return samples[samples.groupby("subject").group.transform("nunique") > 1]
