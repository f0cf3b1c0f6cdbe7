"""How often findings.tsv has a row when no effect exists, and the power for a change planted in real cohorts.

python -m benchmarks.calibration [DIRECTORY]   # DIRECTORY keeps the workflow's results between runs. Needs Rscript
"""

import numpy as np

from benchmarks.cohort_findings import (
    STUDY_COUNT,
    Cohort,
    compute_finding_rates,
    compute_findings,
    read_cohort,
    shuffle_groups,
    simulate_cohort,
)
from benchmarks.differential_power import compute_q_values, run_peer_tests
from benchmarks.markdown_tables import print_records
from benchmarks.workflow_runs import open_work_directory
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import FDR_THRESHOLD
from halx.statistics.differential.hypothesis_tests import run_abundance_tests
from halx.statistics.population_statistics import PopulationStatistics
from tests.support.simulated_studies import COMPLEX_SCENARIOS, TWO_GROUP_SCENARIOS, Scenario

PLANTED_FOLD_CHANGES = (2, 3)


def measure_simulated_null(scenario: Scenario, study_count: int) -> dict[str, float]:
    """Return the % of `study_count` studies of `scenario`, simulated with no effect, that have a finding."""
    return compute_finding_rates(
        [compute_findings(simulate_cohort(scenario, seed, 0), seed) for seed in range(study_count)]
    )


def measure_shuffled_null(cohort: Cohort, study_count: int) -> dict[str, float]:
    """Return the % of `study_count` shuffles of the groups of `cohort` that have a finding."""
    return compute_finding_rates(
        [compute_findings(shuffle_groups(cohort, seed), seed) for seed in range(study_count)]
    )


def format_power_and_fdr(p_values: np.ndarray, changed_clusters: list[int]) -> str:
    """Format the % power and % true FDR of `p_values`, studies × clusters, given each study's changed cluster."""
    is_discovery = compute_q_values(p_values) < FDR_THRESHOLD
    is_detected = is_discovery[np.arange(len(changed_clusters)), changed_clusters]
    discovery_counts = is_discovery.sum(axis=1)
    fdr = np.mean((discovery_counts - is_detected) / discovery_counts.clip(1))
    return f"{100 * is_detected.mean():.0f} ({100 * fdr:.0f})"


def measure_planted_change(cohort: Cohort, fold_change: float, study_count: int) -> dict[str, str]:
    """Return each method's power and true FDR over `study_count` shuffles of `cohort`.

    In each, one cluster of 1% to 10% is thinned by `fold_change` in the controls. All methods get the same counts.
    """
    counts = cohort.statistics.counts[:, cohort.statistics.is_reference]
    mean_fractions = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    eligible_clusters = np.flatnonzero((mean_fractions > 0.01) & (mean_fractions < 0.1))
    studies = []
    halx_p_values = []
    changed_clusters = []
    for seed in range(study_count):
        sheet = shuffle_groups(cohort, seed).sheet
        is_case = sheet.group == cohort.comparison["case"]
        rng = np.random.default_rng(seed)
        cluster = int(rng.choice(eligible_clusters))
        thinned_counts = counts.copy()
        thinned_counts[:, cluster] = rng.binomial(counts[:, cluster], np.where(is_case, 1, 1 / fold_change))
        statistics = PopulationStatistics.from_counts(thinned_counts, thinned_counts.sum(axis=1))
        (design,) = build_designs(sheet.to_dict("records"), cohort.comparison)
        changed_clusters.append(cluster)
        halx_p_values.append(run_abundance_tests(statistics, design, include_parent_effect=False).p_value)
        studies.append((sheet.assign(case=is_case.astype(int), batch=design.batch_codes), statistics))
    p_values_by_method = {"halx": np.array(halx_p_values), **run_peer_tests(studies)}
    return {
        method: format_power_and_fdr(p_values, changed_clusters)
        for method, p_values in p_values_by_method.items()
    }


def main() -> None:
    """Print the null rates of simulated and shuffled cohorts, then the power for a planted change."""
    print_records(
        f"Simulated studies with no effect, {STUDY_COUNT} a row: % with a finding",
        [
            {"design": name, **measure_simulated_null(scenario, STUDY_COUNT)}
            for name, scenario in (TWO_GROUP_SCENARIOS | COMPLEX_SCENARIOS).items()
        ],
    )
    with open_work_directory() as directory:
        cohorts = {name: read_cohort(directory, name) for name in ("krieg", "bcrxl")}
    print_records(
        f"{STUDY_COUNT} shuffles of real cohorts: % with a finding",
        [{"cohort": name, **measure_shuffled_null(cohort, STUDY_COUNT)} for name, cohort in cohorts.items()],
    )
    print_records(
        "A change planted in real cohorts: % found at q < 0.05 (true FDR)",
        [
            {"cohort": name, "fold": fold_change, **measure_planted_change(cohort, fold_change, STUDY_COUNT)}
            for name, cohort in cohorts.items()
            for fold_change in PLANTED_FOLD_CHANGES
        ],
    )


if __name__ == "__main__":
    main()
