"""Findings in a simulated hierarchy: four T cell subsets, two of them CD4, and a second source with the T cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from halx.statistics.comparisons.planning import build_designs
from halx.statistics.findings.selection import combine_tests, list_findings
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.tables import build_differential_tables
from tests.support.simulated_studies import build_scenario

LEAF_COUNT = 16
GROUP_SIZE = 12
CELL_COUNT = 20_000
MARKERS = ["a", "b", "c", "d"]
T_CELL_LEAVES = [0, 1, 2, 3]
T_CELL_SUBSETS = {"naive": [0], "memory": [1], "CD8": [2], "DN": [3], "CD4": [0, 1]}
LEAVES_BY_POPULATION = {
    **T_CELL_SUBSETS,
    "T": T_CELL_LEAVES,
    "T cell": T_CELL_LEAVES,
    **{f"other {leaf}": [leaf] for leaf in range(4, LEAF_COUNT)},
}
MEMBERSHIP = np.array([np.isin(range(LEAF_COUNT), leaves) for leaves in LEAVES_BY_POPULATION.values()], float)


class AnalysisTables(NamedTuple):
    """The tables of one simulated study."""

    findings: pd.DataFrame
    nested: pd.DataFrame
    abundance: pd.DataFrame
    state: pd.DataFrame


def simulate_statistics(fold_changes, marker_shifts, seed):
    """Return the statistics and overlaps of a study with these effects in its cases.

    `fold_changes` are keyed by leaf, and `marker_shifts` by leaf and marker index. Marker a is higher in memory cells.
    """
    rng = np.random.default_rng(seed)
    abundances = rng.lognormal(0, 0.15, (2 * GROUP_SIZE, LEAF_COUNT))
    leaf_means = rng.normal(0, 0.1, (2 * GROUP_SIZE, LEAF_COUNT, len(MARKERS)))
    leaf_means[:, 1, 0] += 3
    for leaf, fold_change in fold_changes.items():
        abundances[:GROUP_SIZE, leaf] *= fold_change
    for (leaf, marker_index), shift in marker_shifts.items():
        leaf_means[:GROUP_SIZE, leaf, marker_index] += shift
    leaf_counts = rng.multinomial(CELL_COUNT, abundances / abundances.sum(axis=1, keepdims=True))
    counts = (leaf_counts @ MEMBERSHIP.T).astype(int)
    means = np.einsum("sl,pl,slm->spm", leaf_counts, MEMBERSHIP, leaf_means) / counts[..., None]
    statistics = PopulationStatistics.from_counts(counts, leaf_counts.sum(axis=1), list(LEAVES_BY_POPULATION))
    keys = statistics.population_keys
    statistics = replace(
        statistics,
        population_keys=keys.assign(method=np.where(keys.name == "T cell", "cell_types", "halx")),
        is_reference=MEMBERSHIP.sum(axis=1) == 1,
        markers=MARKERS,
        means=means,
        variances=np.ones_like(means),
    )
    return statistics, MEMBERSHIP * leaf_counts.mean(axis=0) @ MEMBERSHIP.T / CELL_COUNT


def analyse_study(fold_changes=None, marker_shifts=None, seed=0):
    """Return the tables of the study that `simulate_statistics` makes from these arguments."""
    statistics, overlaps = simulate_statistics(fold_changes or {}, marker_shifts or {}, seed)
    scenario = build_scenario(GROUP_SIZE, GROUP_SIZE)
    designs = build_designs([row | {"sample": row["subject"]} for row in scenario.sheet], scenario.comparison)
    tables = build_differential_tables(statistics, overlaps, designs)
    tests = combine_tests(tables, statistics, overlaps, designs)
    findings, nested = list_findings(tests, overlaps, designs, named_methods=["cell_types"])
    return AnalysisTables(findings, nested, tables["abundance"], tables["state"])


def list_test_keys(table):
    """Return the kind, population and marker of each row of `table`."""
    return list(zip(table.kind, table.population, table.marker, strict=True))


def test_null_studies_rarely_have_a_finding():
    has_finding = [len(analyse_study(seed=seed).findings) > 0 for seed in range(30)]
    assert sum(has_finding) <= 4  # the 98th percentile of the binomial count at a rate of 5%


def test_a_lineage_that_expands_uniformly_is_one_finding_led_by_its_named_population():
    tables = analyse_study(fold_changes=dict.fromkeys(T_CELL_LEAVES, 4))
    assert list_test_keys(tables.findings) == [("abundance", "T cell", "")]
    relations = dict(zip(tables.nested.population, tables.nested.relation, strict=True))
    assert relations == {"T": "same"} | dict.fromkeys(T_CELL_SUBSETS, "inside")


def test_an_expanded_subset_leads_the_finding_and_its_parents_marker_effects_are_composition():
    tables = analyse_study(fold_changes={1: 4})
    assert list_test_keys(tables.findings) == [("abundance", "memory", "")]
    assert set(tables.nested.relation) <= {"around", "same"}
    assert "T cell" in set(tables.nested.population)
    parent_tests = tables.state.query("name in ['CD4', 'T cell'] and marker == 'a'")
    assert (parent_tests.q_value < 1e-6).all()
    assert set(parent_tests.mix) == {"yes"}


def test_several_markers_of_one_population_are_one_finding_at_its_depth():
    tables = analyse_study(marker_shifts={(0, 1): 1, (1, 1): 1, (0, 2): 0.5, (1, 2): 0.5})
    assert list_test_keys(tables.findings) == [("state", "CD4", "b")]
    assert ("state", "CD4", "c") in list_test_keys(tables.nested)


def test_a_subsets_marker_is_not_nested_under_a_different_marker_of_its_lineage():
    tables = analyse_study(marker_shifts={(leaf, 1): 1 for leaf in T_CELL_LEAVES} | {(3, 2): 0.4})
    assert list_test_keys(tables.findings) == [("state", "T cell", "b"), ("state", "DN", "c")]


def test_a_lineages_marker_is_not_nested_under_a_stronger_marker_of_its_subset():
    tables = analyse_study(marker_shifts={(leaf, 1): 0.25 for leaf in T_CELL_LEAVES} | {(3, 2): 2})
    assert list_test_keys(tables.findings) == [("state", "DN", "c"), ("state", "T cell", "b")]


def test_the_q_value_counts_findings_and_not_their_nested_tests():
    tables = analyse_study(fold_changes=dict.fromkeys(T_CELL_LEAVES, 4))
    hypothesis_count = len(tables.abundance) - 1  # T and T cell are equivalent
    expected = tables.findings.p_value.item() * 2 * hypothesis_count
    assert tables.findings.q_value.item() == pytest.approx(expected, rel=1e-6, abs=0)
