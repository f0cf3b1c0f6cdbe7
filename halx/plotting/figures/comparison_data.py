"""One comparison's rows of the tables, and the samples' values behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from halx.plotting.colours import assign_group_colours, sort_levels
from halx.plotting.layout import truncate_text
from halx.statistics.comparisons.kind import ComparisonKind
from halx.statistics.comparisons.registry import get_comparison_kind
from halx.statistics.design.matrix import WHOLE_COHORT_STRATUM
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST
from halx.statistics.population_statistics import PopulationStatistics

TEST_KEY_COLUMNS = ["stratum", "method", "cluster", "marker"]
SIGNIFICANCE_COLUMNS = ["name", "q_value", "finding", "within"]

type TestRow = Any  # from `itertuples`, with TEST_KEY_COLUMNS and SIGNIFICANCE_COLUMNS


class ComparisonTables(NamedTuple):
    """The tables that the comparisons' figures display, each under the name of its file."""

    design: pd.DataFrame
    design_samples: pd.DataFrame
    abundance: pd.DataFrame
    state: pd.DataFrame
    auc: pd.DataFrame
    drivers: pd.DataFrame
    findings: pd.DataFrame
    nested_findings: pd.DataFrame
    survival_curves: pd.DataFrame
    prediction_scores: pd.DataFrame
    prediction_roc: pd.DataFrame

    def select_comparison(self, name: str) -> Self:
        """Return the rows of the comparison `name` in each table."""
        return type(self)(*(table[table.comparison == name] for table in self))


def assign_column_colours(design: pd.DataFrame, design_samples: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Return the sorted levels and their colours for each column that `design` compares in `design_samples`.

    A level has the same colour in all comparisons of its column.
    """
    colours = {}
    for column, column_design in design.groupby("column"):
        first_pair = column_design.loc[column_design.control != "", ["control", "case"]].head(1)
        levels = design_samples.group[design_samples.comparison.isin(column_design.comparison)]
        colours[str(column)] = assign_group_colours(
            sort_levels(levels, first_pair.to_numpy().ravel().tolist())
        )
    return colours


def format_stratum_suffix(stratum: str) -> str:
    """Return " in `stratum`", or "" for the whole cohort."""
    return "" if stratum == WHOLE_COHORT_STRATUM else f" in {truncate_text(stratum, 16)}"


def format_q_value(test: TestRow) -> str:
    """Return the q-value of `test` with its rank among the findings, as in "q = 0.012, finding 2"."""
    if test.finding > 0:
        status = f"finding {test.finding:.0f}"
    elif test.within > 0:
        status = f"within finding {test.within:.0f}"
    else:
        status = "not a finding"
    return f"q = {test.q_value:.2g}, {status}"


@dataclass(frozen=True)
class ComparisonResults:
    """The results of the comparison `name`."""

    name: str
    tables: ComparisonTables  # this comparison's rows alone
    statistics: PopulationStatistics
    samples: list[str]  # in the order of the rows of `statistics`
    visible_populations: set[
        tuple[str, int]
    ]  # the method and id of each population at its source's main depth
    colours: Mapping[str, str]  # by level, in display order

    @property
    def design(self) -> pd.Series:
        """The first row of design.tsv, for the columns that are the same in all strata."""
        return self.tables.design.iloc[0]

    @property
    def kind(self) -> ComparisonKind:
        """The comparison's kind, which supplies the figures' labels."""
        return get_comparison_kind(self.design.kind)

    def get_design_samples(self, stratum: str) -> pd.DataFrame:
        """Return the rows of design_samples.tsv in `stratum`, indexed by their samples' rows in `statistics`."""
        table = self.tables.design_samples
        rows = table[table.stratum == stratum].drop(columns=["comparison", "stratum"])
        return rows.set_axis(pd.Index(self.samples).get_indexer(rows["sample"]))

    def rank_tests(self, test_kind: str) -> pd.DataFrame:
        """Return each test of `test_kind` (abundance or state) once: findings first, and then by p-value.

        A finding has its rank as `finding`, and the q-value of findings.tsv. A test that is nested beneath a finding
        has that rank as `within`.
        """
        table = self.tables.abundance.assign(marker="") if test_kind == ABUNDANCE_TEST else self.tables.state
        tests = _index_by_test(table.dropna(subset="p_value"))
        findings, nested_findings = (
            _index_by_test(rows[rows.kind == test_kind]).reindex(tests.index)
            for rows in (self.tables.findings, self.tables.nested_findings)
        )
        ranked_tests = tests[["name", "effect", "ci_low", "ci_high", "p_value"]].assign(
            q_value=findings.q_value.fillna(tests.q_value),
            finding=findings["rank"],
            within=nested_findings["rank"],
        )
        return ranked_tests.sort_values(["finding", "p_value"], kind="stable").reset_index()

    def select_top_tests(self, ranked_tests: pd.DataFrame, count: int) -> pd.DataFrame:
        """Return the first `count` of `ranked_tests` that are findings or are of `visible_populations`."""
        populations = zip(ranked_tests.method, ranked_tests.cluster, strict=True)
        is_visible = np.array([population in self.visible_populations for population in populations], bool)
        return ranked_tests[ranked_tests.finding.notna() | is_visible].head(count)

    def build_sample_values(self, test_kind: str, tests: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each of `tests` (numbered from 1 as `panel`) and each sample that has a value for it.

        By `test_kind`, the column `measure` is a percentage of the sample's cells, or a marker's transformed mean.
        """
        statistics = self.statistics
        has_value = statistics.is_resolved if test_kind == ABUNDANCE_TEST else statistics.has_enough_cells
        population_indices = statistics.find_population_indices(tests)
        panels = []
        for panel, (test, population_index) in enumerate(
            zip(tests.itertuples(), population_indices, strict=True), 1
        ):
            samples = self.get_design_samples(test.stratum)
            samples = samples[has_value[samples.index, population_index]]
            if test_kind == ABUNDANCE_TEST:
                values = (
                    100
                    * statistics.counts[samples.index, population_index]
                    / statistics.totals[samples.index]
                )
            else:
                values = statistics.means[
                    samples.index, population_index, statistics.markers.index(test.marker)
                ]
            test_columns = {
                column: getattr(test, column) for column in (*TEST_KEY_COLUMNS, *SIGNIFICANCE_COLUMNS)
            }
            panels.append(pd.DataFrame({"panel": panel, **test_columns, **samples, "measure": values}))
        return pd.concat(panels, ignore_index=True)


def _index_by_test(table: pd.DataFrame) -> pd.DataFrame:
    """Return the first row of each test in `table`, which repeats a cluster at every depth that has it."""
    return table.drop_duplicates(TEST_KEY_COLUMNS).set_index(TEST_KEY_COLUMNS)
