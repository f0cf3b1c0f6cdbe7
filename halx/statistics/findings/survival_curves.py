"""Kaplan–Meier curves for a censored design's most significant tests, as rows of survival_curves.tsv."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from halx.statistics.design.matrix import Design
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.cox import estimate_kaplan_meier
from halx.statistics.findings.hierarchy import AUC_TEST, STATE_TEST
from halx.statistics.findings.selection import TEST_KEY_COLUMNS
from halx.statistics.population_statistics import PopulationStatistics

MIN_PLOTTED_TESTS = 3
CURVE_COLUMNS = ["time", "survival", "at_risk", "events"]


def select_plotted_tests(tests: pd.DataFrame, findings: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return the `tests` of `design` that are `findings`, and then its next best up to MIN_PLOTTED_TESTS.

    `tests` is the result of `combine_tests`, and `findings` has the same index.
    """
    is_in_design = (tests.comparison == design.name) & (tests.stratum == design.stratum)
    design_tests = tests[is_in_design & (tests.kind != AUC_TEST)]
    finding_index = findings.index.intersection(design_tests.index, sort=False)
    extra_count = max(MIN_PLOTTED_TESTS - len(finding_index), 0)
    extra_tests = design_tests.drop(finding_index).nsmallest(extra_count, "weighted_p_value")
    return pd.concat([design_tests.loc[finding_index], extra_tests])


def iter_survival_curves(
    tests: pd.DataFrame, statistics: PopulationStatistics, design: Design
) -> Iterator[pd.DataFrame]:
    """Yield two curves for each of `tests`: of the units above the median of its measurement, and of the others."""
    units = ExperimentalUnits.from_design(design)
    for test in tests.rename(columns={"name": "population"}).to_dict("records"):
        population_index = test["population_index"]
        values: NDArray[np.floating]
        if test["kind"] == STATE_TEST:
            values = statistics.means[:, population_index, statistics.markers.index(test["marker"])]
            has_value = statistics.has_enough_cells[:, population_index]
        else:
            values = statistics.counts[:, population_index] / np.maximum(statistics.totals, 1)
            has_value = statistics.is_resolved[:, population_index]
        is_measured = units.average_samples(has_value) > 0
        unit_values = units.average_samples(values, has_value)
        is_high = unit_values > np.median(unit_values[is_measured])
        identifiers = {key: test[key] for key in (*TEST_KEY_COLUMNS, "kind", "population", "marker")}
        for group, is_member in (("high", is_measured & is_high), ("low", is_measured & ~is_high)):
            curve = pd.DataFrame(estimate_kaplan_meier(units.term[is_member], units.is_case[is_member]))
            yield curve.set_axis(CURVE_COLUMNS, axis=1).assign(group=group, **identifiers)
