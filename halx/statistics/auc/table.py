"""A source's AUC table, with a row for each two-group design and each distinct population."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from halx.io.table_columns import get_table_columns
from halx.numerics.arrays import BoolArray, Float64Array, Int64Array
from halx.numerics.sampling import create_sample_rng
from halx.populations.model import Population
from halx.statistics.auc.cross_validation import AucEstimate, compute_forest_auc
from halx.statistics.design.matrix import FDR_THRESHOLD, Design
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.hypothesis_tests import add_q_values
from halx.statistics.differential.permutation import (
    MIN_PERMUTATIONS,
    PERMUTATION_TEST_NAME,
    compute_permutation_p_value,
    regress_out_nuisance,
    select_testable_units,
)
from halx.statistics.profiles import MIN_PROFILE_CELLS, CohortProfiles

type TableRow = dict[str, object]

MAX_DRIVER_COUNT = 5
PERMUTATIONS_PER_TEST = (
    100  # the smallest possible p-value then has q = 0.01, even if no other test is significant
)
MAX_UNDERSIZED_GAP = 0.5  # between the groups' fractions of units whose files are too small for a population


class _AucTask(NamedTuple):
    """A population in a design. `row` has its key and subject counts, and `units` is None if it is untestable."""

    row: TableRow
    population_index: int
    rng_key: str
    units: ExperimentalUnits | None


def find_size_selected(counts: Int64Array, totals: Int64Array, units: ExperimentalUnits) -> BoolArray:
    """Return, by population, whether file size removes far more of one group's `units` than of the other's.

    The remaining units of that group are then those richest in the population, and differ for that reason alone.
    `counts` has the shape (samples, populations), and `totals` has each sample's cell count.
    """
    mean_fractions = units.average_samples(counts / np.maximum(totals, 1)[:, None]).mean(axis=0)
    is_undersized = units.average_samples(np.outer(totals, mean_fractions) >= MIN_PROFILE_CELLS) == 0
    if units.is_case.all() or not units.is_case.any():
        return np.zeros(len(mean_fractions), bool)
    gaps = is_undersized[units.is_case].mean(axis=0) - is_undersized[~units.is_case].mean(axis=0)
    return np.abs(gaps) > MAX_UNDERSIZED_GAP


def build_auc_tables(
    method: str,
    profiles: CohortProfiles,
    populations: Sequence[Population],
    markers: Sequence[str],
    designs: Sequence[Design],
    tree_count: int,
    min_subjects: int,
    seed: int,
    max_permutations: int = MIN_PERMUTATIONS,
    thread_count: int = 1,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the AUC table, with findings first and then by AUC, and the table of the markers that drive each AUC.

    Args:
        method: The name of the source.
        profiles: The source's profiles.
        populations: The populations of `profiles`, in order.
        markers: The markers of `profiles`, in order.
        designs: The designs to test. Those whose kind has no AUC are skipped.
        tree_count: The number of trees in each forest.
        min_subjects: The number of independent subjects that each group needs, in batches that have both groups.
        seed: The seed of the forests and the permutations.
        max_permutations: The limit for each permutation test.
        thread_count: The number of threads, which does not affect the results.
    """
    tasks = [
        task
        for design in designs
        if design.kind.has_auc
        for task in _plan_tasks(method, profiles, populations, design, min_subjects)
    ]
    run_task = partial(
        _run_task,
        profiles=profiles,
        markers=markers,
        tree_count=tree_count,
        max_permutations=max_permutations,
        seed=seed,
    )
    with ThreadPoolExecutor(thread_count) as pool:
        results = list(pool.map(run_task, tasks))

    table = pd.DataFrame([auc_row for auc_row, _ in results], columns=get_table_columns("auc"))
    table = add_q_values([table.drop(columns="cv_score").astype({"p_value": float})])
    table["finding"] = np.where((table.q_value < FDR_THRESHOLD) & (table.ci_low > 0.5), "yes", "no")
    table[["test", "markers"]] = table[["test", "markers"]].astype(object).fillna("")
    table = table.sort_values(
        ["finding", "auc", "cell_auc"], ascending=False, kind="stable", ignore_index=True
    )
    driver_rows = [row for _, task_drivers in results for row in task_drivers]
    drivers = pd.DataFrame(driver_rows, columns=get_table_columns("drivers"))
    return table, drivers.drop(columns="cv_score")


def _plan_tasks(
    method: str,
    profiles: CohortProfiles,
    populations: Sequence[Population],
    design: Design,
    min_subjects: int,
) -> Iterator[_AucTask]:
    """Yield a task for each of `populations` in `design`, with the units in which it can be tested."""
    has_enough_cells = profiles.counts >= MIN_PROFILE_CELLS
    all_units = ExperimentalUnits.from_design(design)
    is_unit_present = all_units.average_samples(has_enough_cells).T > 0
    subject_counts, case_counts, control_counts = all_units.count_informative_subjects(is_unit_present)
    is_size_selected = find_size_selected(profiles.counts, profiles.totals, all_units)
    units_by_mask: dict[
        bytes, ExperimentalUnits | None
    ] = {}  # most populations are present in the same samples
    for index, population in enumerate(populations):
        mask_key = has_enough_cells[design.sample_rows, index].tobytes()
        if mask_key not in units_by_mask:
            units = select_testable_units(design, has_enough_cells[:, index])
            is_testable = units is not None and _count_smaller_group(units) >= min_subjects
            units_by_mask[mask_key] = units if is_testable else None
        row: TableRow = {
            "method": method,
            "comparison": design.name,
            "stratum": design.stratum,
            "subjects": subject_counts[index],
            "cases": case_counts[index],
            "controls": control_counts[index],
            "cluster": population.id,
            "name": population.name,
        }
        rng_key = f"{design.stratum} {population.leaves}"
        yield _AucTask(row, index, rng_key, None if is_size_selected[index] else units_by_mask[mask_key])


def _count_smaller_group(units: ExperimentalUnits) -> int:
    """Return the independent subjects in the smaller group of `units`, counting only batches with both groups."""
    mixed_batches = np.intersect1d(units.batch_codes[units.is_case], units.batch_codes[~units.is_case])
    in_mixed_batch = np.isin(units.batch_codes, mixed_batches)
    case_count = len(set(units.independent_codes[in_mixed_batch & units.is_case]))
    control_count = len(set(units.independent_codes[in_mixed_batch & ~units.is_case]))
    return min(case_count, control_count)


def _run_task(
    task: _AucTask,
    profiles: CohortProfiles,
    markers: Sequence[str],
    tree_count: int,
    max_permutations: int,
    seed: int,
) -> tuple[TableRow, list[TableRow]]:
    """Return the `task`'s row of the AUC table and its rows of the drivers table."""
    units = task.units
    if units is None:
        return task.row, []
    rng = create_sample_rng(seed, task.rng_key)
    estimate = _estimate_auc(profiles, task.population_index, units, tree_count, rng)
    summaries = units.average_samples(profiles.summaries[:, task.population_index])
    cell_counts = profiles.counts[:, task.population_index]
    p_value = compute_permutation_p_value(
        summaries.reshape(len(summaries), -1), units, max_permutations, rng, cell_counts
    )
    is_higher_in_cases = units.term @ regress_out_nuisance(summaries[:, 0], units) > 0
    driver_rows: list[TableRow] = [
        {
            **task.row,
            "marker": markers[index],
            "importance": estimate.importance[index],
            "direction": "up" if is_higher_in_cases[index] else "down",
        }
        for index in _select_drivers(estimate.importance)
    ]
    auc_row: TableRow = {
        **task.row,
        "auc": estimate.auc,
        "ci_low": estimate.ci_low,
        "ci_high": estimate.ci_high,
        "cell_auc": estimate.cell_auc,
        "test": PERMUTATION_TEST_NAME,
        "p_value": p_value,
        "markers": ", ".join(f"{row['marker']} {row['direction']}" for row in driver_rows),
    }
    return auc_row, driver_rows


def _estimate_auc(
    profiles: CohortProfiles,
    population_index: int,
    units: ExperimentalUnits,
    tree_count: int,
    rng: np.random.Generator,
) -> AucEstimate:
    """Cross-validate a forest on the cells of `population_index` that come from the samples of `units`."""
    cells, cell_samples = profiles.get_forest_cells(population_index)
    unit_by_sample = np.full(len(profiles.totals), -1)
    unit_by_sample[units.sample_rows] = units.unit_codes
    is_included = unit_by_sample[cell_samples] >= 0
    cell_units = unit_by_sample[cell_samples[is_included]]
    return compute_forest_auc(
        cells[is_included],
        units.independent_codes[cell_units],
        units.is_case[cell_units],
        rng,
        units.batch_codes[cell_units],
        tree_count,
    )


def _select_drivers(importance: Float64Array) -> list[int]:
    """Return the indices of the markers whose `importance` is well above the median, in descending order."""
    # Noise alone gives every marker about the median importance.
    excess = importance - np.median(importance)
    candidates = np.argsort(-importance, kind="stable")[:MAX_DRIVER_COUNT]
    return [index for index in candidates if importance[index] > 0 and excess[index] >= excess.max() / 5]
