"""Warnings about findings: pre-gates that differ by group, single-subject populations, and flagged samples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from halx.cohort.sample_sheet import SheetRow
from halx.io.archive import read_array
from halx.io.tables import read_result
from halx.numerics.arrays import BoolArray
from halx.numerics.sampling import create_sample_rng
from halx.populations.source_files import ProfiledSourceFiles, SourceFiles
from halx.populations.store import PopulationCounts
from halx.quality.batches import build_source_batch_table
from halx.statistics.comparisons.planning import ComparisonConfigs, build_designs
from halx.statistics.design.matrix import FDR_THRESHOLD, MIN_SUBJECTS, Design
from halx.statistics.differential.hypothesis_tests import add_q_values, run_abundance_tests, run_state_tests
from halx.statistics.differential.pairwise import run_tests_reusing_pairs
from halx.statistics.differential.permutation import compute_population_p_value
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST, AUC_TEST, STATE_TEST
from halx.statistics.findings.selection import TEST_KEY_COLUMNS
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.tables import write_result_table

type DoubtRow = dict[str, object]  # by column of doubts.tsv

MIN_SINGLE_SUBJECT_FRACTION = 0.8  # of a population, with subjects weighted equally


def write_pregate_tests(
    events: Path, pregates: Path, sheet: Sequence[SheetRow], comparison: ComparisonConfigs, table: Path
) -> None:
    """Test the fraction of events that each pre-gate removes, as an abundance, and write the tests to `table`.

    The denominator is the events that reach the gate, from the tables `events` and `pregates`.
    """
    samples = [row["sample"] for row in sheet]
    removed_counts = (
        read_result(pregates).pivot_table("removed", "sample", "gate", "sum", sort=False).loc[samples]
    )
    event_counts = read_result(events).set_index("sample").events[samples].to_numpy()
    incoming_counts = event_counts[:, None] - removed_counts.cumsum(axis=1) + removed_counts
    statistics = PopulationStatistics.from_counts(
        removed_counts.to_numpy(), incoming_counts.to_numpy(), names=list(removed_counts)
    )
    run_test = partial(run_abundance_tests, statistics, include_parent_effect=False)
    tests = run_tests_reusing_pairs(
        build_designs(sheet, comparison), run_test=run_test, run_pair_test=run_test
    )
    write_result_table(table, "pregate_tests", [add_q_values(tests).rename(columns={"name": "gate"})])


def write_doubts_table(
    sources: Sequence[SourceFiles],
    profiled_sources: Sequence[ProfiledSourceFiles],
    table_paths: Mapping[str, Path],
    quality: Path,
    sheet: Sequence[SheetRow],
    comparison: ComparisonConfigs,
    seed: int,
    table: Path,
) -> None:
    """Write to `table` the single-subject populations, and the significant tests that depend on flagged samples.

    Args:
        sources: The files of the sources whose populations are checked.
        profiled_sources: The same with their profiles; empty without a `comparison`.
        table_paths: The tables "auc", "abundance", "state" and "findings"; empty without a `comparison`.
        quality: The table of the samples' flags.
        sheet: The rows of the sample sheet.
        comparison: The config's comparisons, if any.
        seed: The seed of the permutation tests.
        table: The output.
    """
    subject_by_sample = {row["sample"]: row.get("subject") or row["sample"] for row in sheet}
    samples = list(subject_by_sample)
    rows: list[DoubtRow] = []
    for source in sources:
        rows += _find_single_subject_populations(source, subject_by_sample)
    is_flagged = read_result(quality).set_index("sample").flagged[samples].to_numpy() == "yes"
    if comparison and is_flagged.any():
        statistics = PopulationStatistics.from_files(profiled_sources)
        unflagged_statistics = statistics.exclude_samples(is_flagged)
        tables = {name: read_result(path) for name, path in table_paths.items()}
        for design in build_designs(sheet, comparison):
            flagged_samples = {row: samples[row] for row in design.sample_rows if is_flagged[row]}
            if not flagged_samples:
                continue
            for test_kind in (AUC_TEST, ABUNDANCE_TEST, STATE_TEST):
                tests = _select_significant_tests(tables[test_kind], tables["findings"], test_kind, design)
                p_values = _repeat_tests(
                    tests, test_kind, unflagged_statistics, design, profiled_sources, seed
                )
                tests = tests.assign(kind=test_kind, unflagged_p_value=p_values)
                rows += _find_dependent_tests(tests, statistics, flagged_samples)
    write_result_table(table, "doubts", [pd.DataFrame(rows)])


def _find_single_subject_populations(
    source: SourceFiles, subject_by_sample: Mapping[str, str]
) -> Iterator[DoubtRow]:
    """Yield a row for each population of `source` that comes mostly from a single subject."""
    counts = PopulationCounts.from_source(source)
    if len({subject_by_sample[sample] for sample in counts.samples}) < MIN_SUBJECTS:
        return
    contributions = build_source_batch_table(counts, subject_by_sample).rename(columns={"batch": "subject"})
    for row in contributions[contributions.share >= MIN_SINGLE_SUBJECT_FRACTION].itertuples():
        subject_samples = [sample for sample in counts.samples if subject_by_sample[sample] == row.subject]
        yield {
            "method": source.method,
            "kind": "one subject",
            "cluster": row.cluster,
            "name": row.name,
            "samples": ", ".join(subject_samples),
            "reason": f"{row.share:.0%} of it is one subject's",
        }


def _get_key_columns(test_kind: str) -> list[str]:
    """Return the columns that identify a test of `test_kind`."""
    return [*TEST_KEY_COLUMNS, "marker"] if test_kind == STATE_TEST else list(TEST_KEY_COLUMNS)


def _select_significant_tests(
    tests: pd.DataFrame, findings: pd.DataFrame, test_kind: str, design: Design
) -> pd.DataFrame:
    """Return the `tests` of `design` that are significant or among the `findings`, with a column `p_threshold`.

    That is the Benjamini-Hochberg threshold of the test's family, or the test's p-value if this is larger.
    """
    key_columns = _get_key_columns(test_kind)
    tests = tests[tests.comparison == design.name].drop_duplicates(key_columns).dropna(subset="p_value")
    finding_keys = findings.loc[findings.kind == test_kind, key_columns].to_numpy()
    is_finding = pd.MultiIndex.from_frame(tests[key_columns]).isin(list(map(tuple, finding_keys)))
    passes_fdr = tests.finding == "yes" if test_kind == AUC_TEST else tests.q_value < FDR_THRESHOLD
    is_significant = passes_fdr | is_finding
    family_thresholds = FDR_THRESHOLD * is_significant.groupby(tests.method).transform("mean")
    tests = tests.assign(p_threshold=np.maximum(family_thresholds, tests.p_value))
    return tests[is_significant & (tests.stratum == design.stratum)]


def _repeat_tests(
    tests: pd.DataFrame,
    test_kind: str,
    statistics: PopulationStatistics,
    design: Design,
    sources: Sequence[ProfiledSourceFiles],
    seed: int,
) -> list[float]:
    """Return the p-value of each of `tests` on `statistics`; NaN where too few subjects remain."""
    if tests.empty:
        return []
    if test_kind == AUC_TEST:
        summaries = np.concatenate([read_array(source.profiles, "summaries") for source in sources], axis=1)
        has_enough_cells = statistics.has_enough_cells
        return [
            compute_population_p_value(
                summaries[:, index],
                has_enough_cells[:, index],
                design,
                create_sample_rng(seed, str(index)),
                statistics.counts[:, index],
            )
            for index in statistics.find_population_indices(tests)
        ]
    if test_kind == ABUNDANCE_TEST:
        repeated_tests = run_abundance_tests(statistics, design, include_parent_effect=False)
    else:
        repeated_tests = run_state_tests(statistics, design)
    return tests[_get_key_columns(test_kind)].merge(repeated_tests, how="left").p_value.tolist()


def _find_dependent_tests(
    tests: pd.DataFrame, statistics: PopulationStatistics, flagged_samples: Mapping[int, str]
) -> Iterator[DoubtRow]:
    """Yield the `tests` that used a flagged sample, and whose `unflagged_p_value` misses their `p_threshold`.

    `flagged_samples` has the names by row of the sample sheet.
    """
    for test, index in zip(tests.to_dict("records"), statistics.find_population_indices(tests), strict=True):
        is_used: BoolArray = (
            statistics.is_resolved if test["kind"] == ABUNDANCE_TEST else statistics.has_enough_cells
        )
        used_samples = [name for row, name in flagged_samples.items() if is_used[row, index]]
        p_value = test["unflagged_p_value"]
        if not used_samples or p_value <= test["p_threshold"]:
            continue
        outcome = "too few subjects" if np.isnan(p_value) else f"p = {p_value:.2g}"
        yield test | {
            "samples": ", ".join(used_samples),
            "reason": f"not significant without the flagged samples ({outcome})",
        }
