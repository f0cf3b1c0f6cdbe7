"""Real and simulated cohorts as in-memory statistics, and the findings that halx lists for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.public_cohorts import build_public_config, draft_leukaemia_config
from benchmarks.workflow_runs import build_result_tables
from halx.cohort.config import resolve_config
from halx.cohort.config_types import ComparisonConfig
from halx.io.archive import read_archive
from halx.pipeline.planning.loading import load_cohort
from halx.populations.source_files import ProfiledSourceFiles, SourceFiles
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.differential.hypothesis_tests import add_q_values
from halx.statistics.differential.permutation import compute_population_p_value
from halx.statistics.findings.selection import combine_tests, list_findings
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.tables import build_differential_tables
from tests.support.simulated_studies import CLUSTER_COUNT, Scenario, simulate_study

STUDY_COUNT = 200  # per row of a benchmark's table
MIN_AUC_SUBJECTS = 4  # in each group


class Cohort(NamedTuple):
    """All that the statistical tests read of a cohort."""

    sheet: pd.DataFrame
    comparison: ComparisonConfig
    statistics: PopulationStatistics
    summaries: (
        np.ndarray
    )  # the AUC's permutation test reads these; the first axes are samples and populations
    overlaps: np.ndarray  # populations × populations: the cells that each pair has in common


def read_cohort(directory: Path, name: str) -> Cohort:
    """Run the workflow on the public cohort `name` in `directory`, and read its statistics."""
    if name == "ball":
        config = draft_leukaemia_config(directory)
    else:
        config = build_public_config(name) | {"cell_types": "human"}
    results_directory = build_result_tables(directory, name, config, "abundance")
    cohort = load_cohort(resolve_config(config | {"name": name}))
    sources = [
        ProfiledSourceFiles.from_source(SourceFiles.from_results(results_directory, method))
        for method in cohort.get_methods(tested=True, shared=True)
    ]
    _, arrays = read_archive(results_directory / "work" / "shared_cells.npz")
    return Cohort(
        pd.DataFrame(cohort.get_sheet_rows()),
        config["comparison"],
        PopulationStatistics.from_files(sources),
        np.concatenate([np.load(source.profiles)["summaries"] for source in sources], axis=1),
        arrays["shared"],
    )


def simulate_cohort(scenario: Scenario, seed: int, effect: float) -> Cohort:
    """Return a study of `scenario` with `effect` times the standard effect. Its clusters do not overlap."""
    sheet, statistics = simulate_study(scenario, seed, effect)
    overlaps = np.eye(CLUSTER_COUNT) / CLUSTER_COUNT
    return Cohort(pd.DataFrame(sheet), scenario.comparison, statistics, statistics.means, overlaps)


def shuffle_groups(cohort: Cohort, seed: int) -> Cohort:
    """Permute the `group` column within subjects if it varies there, and otherwise between whole subjects."""
    rng = np.random.default_rng(seed)
    by_subject = cohort.sheet.groupby("subject").group
    if by_subject.nunique().max() > 1:
        groups = by_subject.transform(lambda subject_groups: rng.permutation(subject_groups.to_numpy()))
    else:
        original_groups = by_subject.first()
        permuted_groups = pd.Series(rng.permutation(original_groups.to_numpy()), original_groups.index)
        groups = cohort.sheet.subject.map(permuted_groups)
    return cohort._replace(sheet=cohort.sheet.assign(group=groups))


def _has_auc(design: Design) -> bool:
    """Return whether the workflow would compute AUCs for `design`."""
    return (
        design.kind.has_auc
        and min(design.count_subjects(True), design.count_subjects(False)) >= MIN_AUC_SUBJECTS
    )


def _run_auc_tests(cohort: Cohort, design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """Return an AUC table for `design` with real permutation p-values, and every AUC and lower bound set to 1."""
    statistics = cohort.statistics
    p_values = [
        compute_population_p_value(
            cohort.summaries[:, index], has_enough_cells, design, rng, statistics.counts[:, index]
        )
        for index, has_enough_cells in enumerate(statistics.has_enough_cells.T)
    ]
    return statistics.population_keys.assign(
        comparison=design.name, stratum=design.stratum, auc=1.0, ci_low=1.0, p_value=p_values
    )


def compute_findings(cohort: Cohort, seed: int) -> pd.DataFrame:
    """Return the rows of findings.tsv for `cohort`. `seed` drives the permutation tests.

    No forest is fitted: every AUC's interval is assumed to pass, which can only add findings.
    """
    rng = np.random.default_rng(seed)
    designs = build_designs(cohort.sheet.to_dict("records"), cohort.comparison)
    tables = build_differential_tables(cohort.statistics, cohort.overlaps, designs)
    auc_tables = [_run_auc_tests(cohort, design, rng) for design in designs if _has_auc(design)]
    if auc_tables:
        tables["auc"] = add_q_values(auc_tables)
    tests = combine_tests(tables, cohort.statistics, cohort.overlaps, designs)
    findings, _ = list_findings(tests, cohort.overlaps, designs, ())
    return findings


def compute_finding_rates(finding_tables: Sequence[pd.DataFrame]) -> dict[str, float]:
    """Return the % of `finding_tables` that have any row, and the % that have a row of each kind."""
    rates = {"any row": 100 * float(np.mean([len(table) > 0 for table in finding_tables]))}
    for kind in ("abundance", "state", "auc"):
        rates[kind] = 100 * float(np.mean([(table.kind == kind).any() for table in finding_tables]))
    return rates
