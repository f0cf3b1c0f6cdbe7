"""Power, false discoveries and coverage in simulated studies, beside edgeR, voom and limma on the same tables.

python -m benchmarks.differential_power [STUDIES]   # needs Rscript, with edgeR and limma
"""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from benchmarks.markdown_tables import print_records
from halx.numerics.arrays import BoolArray, Float64Array
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import FDR_THRESHOLD
from halx.statistics.differential.hypothesis_tests import run_abundance_tests, run_state_tests
from halx.statistics.population_statistics import PopulationStatistics
from tests.support.simulated_studies import (
    CLUSTER_COUNT,
    LOG_FOLD_CHANGES,
    MARKER_COUNT,
    MARKER_SHIFT,
    SHIFTED_MARKERS,
    TWO_GROUP_SCENARIOS,
    Scenario,
    simulate_study,
)

DEFAULT_STUDY_COUNT = 200
# The true effects, in the row order of the abundance table and of the state table.
TRUE_LOG_FOLD_CHANGES = np.append(LOG_FOLD_CHANGES, np.zeros(CLUSTER_COUNT - len(LOG_FOLD_CHANGES)))
TRUE_SHIFTS = np.zeros(CLUSTER_COUNT * MARKER_COUNT)
TRUE_SHIFTS[[cluster * MARKER_COUNT + marker for cluster, marker in SHIFTED_MARKERS]] = MARKER_SHIFT


def run_peer_tests(studies: Sequence[tuple[pd.DataFrame, PopulationStatistics]]) -> dict[str, Float64Array]:
    """Return each peer's p-values, studies × tests, from peers.R.

    Each of `studies` is a sample sheet, with the columns subject, case and batch, and its statistics.
    """
    tables_by_name: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for sheet, statistics in studies:
        tables_by_name["sheet"].append(sheet[["subject", "case", "batch"]].assign(cells=statistics.totals))
        tables_by_name["counts"].append(pd.DataFrame(statistics.counts))
        if statistics.markers:
            means = np.where(statistics.has_enough_cells[..., None], statistics.means, np.nan)
            tables_by_name["means"].append(pd.DataFrame(means.reshape(len(means), -1)))
    with TemporaryDirectory() as directory:
        for name, tables in tables_by_name.items():
            combined = pd.concat(tables, keys=range(len(tables)), names=["study", None]).droplevel(1)
            combined.to_csv(Path(directory, f"{name}.tsv"), sep="\t")
        output = subprocess.check_output(
            ["Rscript", Path(__file__).with_name("peers.R"), directory], text=True
        )
    p_values_by_peer = defaultdict(list)
    for line in output.splitlines():
        peer, *fields = line.strip().split("\t")
        p_values_by_peer[peer].append(pd.to_numeric(fields, errors="coerce"))
    return {peer: np.array(p_values) for peer, p_values in p_values_by_peer.items()}


def compute_q_values(p_values: Float64Array) -> Float64Array:
    """Apply Benjamini–Hochberg to each row of `p_values`, studies × tests. A missing p-value gets q = 1."""
    q_values = np.ones_like(p_values)
    for study, study_p_values in enumerate(p_values):
        is_tested = np.isfinite(study_p_values)
        q_values[study, is_tested] = false_discovery_control(study_p_values[is_tested])
    return q_values


def compute_true_fdr(q_values: Float64Array, is_changed: BoolArray, threshold: float) -> float:
    """Return the mean over studies of the fraction of `q_values` < `threshold` whose test has no true change."""
    is_discovery = q_values < threshold
    false_counts = is_discovery[:, ~is_changed].sum(axis=1)
    return float(np.mean(false_counts / np.maximum(is_discovery.sum(axis=1), 1)))


def compute_power_and_fdr(p_values: Float64Array, is_changed: BoolArray) -> tuple[float, float]:
    """Return the % power at the highest q threshold whose true FDR is at most 5%, and the % true FDR of q < 0.05.

    `p_values` is studies × tests, and `is_changed` marks the tests with a true effect.
    """
    q_values = compute_q_values(p_values)
    calibrated_threshold = max(
        threshold
        for threshold in (0, *np.geomspace(1e-6, 0.9, 400))
        if compute_true_fdr(q_values, is_changed, threshold) <= FDR_THRESHOLD
    )
    power = float(np.mean(q_values[:, is_changed] < calibrated_threshold))
    return 100 * power, 100 * compute_true_fdr(q_values, is_changed, FDR_THRESHOLD)


def summarise_tests(
    tables: Sequence[pd.DataFrame],
    peer_p_values: Mapping[str, Float64Array],
    true_effects: Float64Array,
    is_changed: BoolArray,
) -> dict[str, object]:
    """Return each method's power and FDR, and the % of halx's intervals that contain `true_effects`.

    `tables` has halx's results for each study. Peers that ran another kind of test are skipped.
    """
    p_values_by_method = {"halx": np.array([table.p_value for table in tables])}
    for peer, p_values in peer_p_values.items():
        if p_values.shape == p_values_by_method["halx"].shape:
            p_values_by_method[peer] = p_values
    summary: dict[str, object] = {}
    for method, p_values in p_values_by_method.items():
        power, fdr = compute_power_and_fdr(p_values, is_changed)
        summary[method] = f"{power:.0f} ({fdr:.1f})"
    ci_low = np.array([table.ci_low for table in tables])
    ci_high = np.array([table.ci_high for table in tables])
    is_covered = np.where(np.isfinite(ci_low), (ci_low <= true_effects) & (true_effects <= ci_high), np.nan)
    summary["covered"] = 100 * np.nanmean(is_covered)
    summary["if changed"] = 100 * np.nanmean(is_covered[:, is_changed])
    return summary


def measure_scenario(scenario: Scenario, study_count: int) -> dict[str, dict[str, object]]:
    """Return the summaries of the abundance tests and of the state tests over `study_count` studies of `scenario`."""
    studies = []
    abundance_tables = []
    state_tables = []
    for seed in range(study_count):
        sheet, statistics = simulate_study(scenario, seed)
        (design,) = build_designs(sheet, scenario.comparison)
        studies.append((pd.DataFrame(sheet).assign(case=scenario.effect_weights, batch=0), statistics))
        abundance_tables.append(run_abundance_tests(statistics, design, include_parent_effect=False))
        state_tables.append(run_state_tests(statistics, design))
    peer_p_values = run_peer_tests(studies)
    # The cells that the changed clusters gain dilute every cluster's fraction.
    log_dilution = np.log1p(scenario.changed_fraction * np.expm1(LOG_FOLD_CHANGES).sum())
    log2_effects = (TRUE_LOG_FOLD_CHANGES - log_dilution) / np.log(2)
    return {
        "abundance": summarise_tests(
            abundance_tables, peer_p_values, log2_effects, TRUE_LOG_FOLD_CHANGES != 0
        ),
        "state": summarise_tests(state_tables, peer_p_values, TRUE_SHIFTS, TRUE_SHIFTS != 0),
    }


def main() -> None:
    """Print a table for abundance and one for state, with a row per scenario."""
    study_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_STUDY_COUNT
    summaries = {
        name: measure_scenario(scenario, study_count) for name, scenario in TWO_GROUP_SCENARIOS.items()
    }
    for kind in ("abundance", "state"):
        print_records(
            f"{kind.capitalize()}, {study_count} simulated studies a row: "
            "% power at a true FDR of 5% (true FDR of q < 0.05)",
            [{"design": name, **summary_by_kind[kind]} for name, summary_by_kind in summaries.items()],
        )


if __name__ == "__main__":
    main()
