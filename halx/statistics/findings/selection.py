"""Select the findings, with one false discovery rate over abundance, state and AUC, all depths and all sources."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from halx.io.table_columns import get_table_columns
from halx.numerics.arrays import Float64Array
from halx.statistics.design.matrix import FDR_THRESHOLD, Design
from halx.statistics.differential.false_discovery import compute_q_values
from halx.statistics.findings.hierarchy import (
    ABUNDANCE_TEST,
    AUC_TEST,
    STATE_TEST,
    Finding,
    HypothesisTest,
    PopulationOverlaps,
)
from halx.statistics.population_statistics import PopulationStatistics

DESIGN_KEY_COLUMNS = ["comparison", "stratum"]
TEST_KEY_COLUMNS = [*DESIGN_KEY_COLUMNS, "method", "cluster"]


def combine_tests(
    tables: Mapping[str, pd.DataFrame],
    statistics: PopulationStatistics,
    overlaps: Float64Array,
    designs: Sequence[Design],
) -> pd.DataFrame:
    """Return one row for each distinct test in `tables`, which are keyed by the kind of test.

    The added columns are `kind`, `config_index`, `population_index` (in `statistics`), `weighted_p_value` and
    `is_eligible`. `overlaps` (populations, populations) has the fraction of all cells that each pair has in common.
    """
    parts = [
        table.rename(columns={"auc": "effect"}).assign(kind=kind, marker=table.get("marker", ""))
        for kind, table in tables.items()
        if table.p_value.notna().any()
    ]
    tests = pd.concat(parts or [tables[STATE_TEST].assign(kind=STATE_TEST)], ignore_index=True)
    tests = tests.dropna(subset="p_value")
    tests = tests.drop_duplicates([*TEST_KEY_COLUMNS, "kind", "marker"]).reset_index(drop=True)
    tests["config_index"] = tests.comparison.map({design.name: design.config_index for design in designs})
    tests["population_index"] = statistics.find_population_indices(tests)
    # The AUC's permutation test also detects unequal variances, so the markers' combined test must confirm it.
    tests["p_value"] = np.maximum(tests.p_value, _combine_marker_p_values(tests) * (tests.kind == AUC_TEST))
    tests["weighted_p_value"] = _weight_p_values(tests, overlaps)
    tests["is_eligible"] = _find_eligible_tests(tests)
    return tests


def _build_key_index(tests: pd.DataFrame) -> pd.MultiIndex:
    """Return the design and population of each row of `tests`, as an index."""
    return pd.MultiIndex.from_frame(tests[TEST_KEY_COLUMNS])


def _combine_marker_p_values(tests: pd.DataFrame) -> Float64Array:
    """Return, for each row of `tests`, Fisher's combination of its population's state p-values; 1 if it has none."""
    state_tests = tests[tests.kind == STATE_TEST]
    state_tests = state_tests.assign(negative_log_p=-np.log(state_tests.p_value))
    negative_logs = state_tests.groupby(TEST_KEY_COLUMNS).negative_log_p
    p_values = gammaincc(negative_logs.size(), negative_logs.sum())
    return p_values.reindex(_build_key_index(tests), fill_value=1).to_numpy()


def _weight_p_values(tests: pd.DataFrame, overlaps: Float64Array) -> pd.Series:
    """Return each p-value of `tests` divided by its weight, which is its Bonferroni bound.

    A config entry has one error rate. Half is for abundance and half for state and AUC together, so that thousands
    of marker tests do not take the power of a hundred abundance tests.
    """
    is_marker_test = tests.kind != ABUNDANCE_TEST
    family_counts = is_marker_test.groupby(tests.config_index).transform("nunique")
    kind_counts = tests.kind.groupby([tests.config_index, is_marker_test]).transform("nunique")
    # The same cells under several sources or depths are one hypothesis.
    equivalent_counts = PopulationOverlaps(overlaps).count_equivalents()[tests.population_index]
    hypothesis_fractions = pd.Series(1 / equivalent_counts, tests.index)
    hypothesis_counts = hypothesis_fractions.groupby([tests.config_index, tests.kind]).transform("sum")
    return tests.p_value * family_counts * kind_counts * hypothesis_counts


def _find_eligible_tests(tests: pd.DataFrame) -> pd.Series:
    """Return the mask of the `tests` that can be findings.

    A state test cannot if subset composition explains it. An AUC cannot if that holds for its population's most
    significant marker, or if its interval is not above 0.5.
    """
    is_mixed = tests.get("mix", pd.Series("", tests.index)) == "yes"
    top_marker_tests = (
        tests[tests.kind == STATE_TEST].sort_values("p_value").drop_duplicates(TEST_KEY_COLUMNS)
    )
    mixed_top_marker_tests = top_marker_tests[is_mixed[top_marker_tests.index]]
    has_mixed_top_marker = _build_key_index(tests).isin(_build_key_index(mixed_top_marker_tests))
    is_valid_auc = (tests.ci_low > 0.5) & ~has_mixed_top_marker
    return ~is_mixed & ((tests.kind != AUC_TEST) | is_valid_auc)


def list_findings(
    tests: pd.DataFrame, overlaps: Float64Array, designs: Sequence[Design], named_methods: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of findings.tsv, most significant first, and of nested_findings.tsv.

    `tests` is the result of `combine_tests` for `overlaps` and `designs`. Of equivalent populations, one whose
    source is in `named_methods` leads the finding.
    """
    hierarchy = PopulationOverlaps(overlaps)
    q_values: dict[Finding, float] = {}
    for _, entry_tests in tests[tests.is_eligible].groupby("config_index"):
        findings = _select_findings(entry_tests, hierarchy, designs, named_methods)
        # A weighted p-value is already multiplied by the number of hypotheses, which the adjustment would repeat.
        p_values = [finding.weighted_p_value / len(findings) for finding in findings]
        q_values.update(zip(findings, compute_q_values(p_values), strict=True))
    findings = sorted(q_values, key=lambda finding: (q_values[finding], finding.weighted_p_value))

    tests = tests.rename(columns={"name": "population"})
    finding_table = tests.loc[[finding.lead_test.row_index for finding in findings]].assign(
        q_value=[q_values[finding] for finding in findings],
        rank=np.arange(len(findings)) + 1,
        nested=[len(finding.nested_tests) for finding in findings],
    )
    nested_table = _build_relation_table(findings, hierarchy).join(tests)
    return (
        finding_table.reindex(columns=get_table_columns("findings")),
        nested_table.reindex(columns=get_table_columns("nested_findings")),
    )


def _select_findings(
    tests: pd.DataFrame,
    hierarchy: PopulationOverlaps,
    designs: Sequence[Design],
    named_methods: Collection[str],
) -> list[Finding]:
    """Return the findings among one config entry's `tests`, at the largest self-consistent threshold.

    The Benjamini–Hochberg threshold rises with the number of discoveries, and one change that is detected at six
    depths would count as six. So only findings count (Katsevich, Sabatti and Bogomolov 2023).
    """
    ratio_comparisons = {design.name for design in designs if design.kind.has_ratio_effect}
    discovery_count = len(tests)
    while True:
        significant_tests = tests[tests.weighted_p_value < FDR_THRESHOLD * discovery_count]
        findings: list[Finding] = []
        for (comparison, _), rows in significant_tests.groupby(DESIGN_KEY_COLUMNS):
            design_tests = _build_hypothesis_tests(rows, named_methods, comparison in ratio_comparisons)
            findings += hierarchy.group_findings(design_tests)
        if len(findings) >= discovery_count:
            return findings
        discovery_count = len(findings)


def _build_hypothesis_tests(
    rows: pd.DataFrame, named_methods: Collection[str], has_ratio_effect: bool
) -> list[HypothesisTest]:
    """Convert one design's `rows`. If `has_ratio_effect`, their abundance effects are log2 ratios of two groups."""
    tests = []
    for row in rows.itertuples():
        effect = row.effect
        if row.kind == ABUNDANCE_TEST and has_ratio_effect:
            # Subsets are additive in the groups' difference over their sum, and not in their log ratio.
            effect = np.tanh(effect * np.log(2) / 2)
        tests.append(
            HypothesisTest(
                row_index=row.Index,
                kind=row.kind,
                population_index=row.population_index,
                marker=row.marker,
                effect=effect,
                weighted_p_value=row.weighted_p_value,
                is_named=row.method in named_methods,
            )
        )
    return tests


def _build_relation_table(findings: Sequence[Finding], hierarchy: PopulationOverlaps) -> pd.DataFrame:
    """Return the `rank` of each nested test's finding and its `relation` to it, indexed by the test's row."""
    rows = []
    for rank, finding in enumerate(findings, start=1):
        for test in sorted(finding.nested_tests, key=attrgetter("weighted_p_value")):
            relation = hierarchy.classify_relation(test, finding.lead_test) or "overlapping"
            rows.append((test.row_index, rank, relation))
    return pd.DataFrame(rows, columns=["row_index", "rank", "relation"]).set_index("row_index")
