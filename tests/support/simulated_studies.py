"""Simulated studies as tables of counts and marker means, without individual cells."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from halx.cohort.config_types import ComparisonConfig
from halx.numerics.arrays import Float64Array
from halx.statistics.population_statistics import PopulationStatistics

type SheetRows = list[dict[str, str]]

CLUSTER_COUNT = 30
MARKER_COUNT = 8
CELL_SD = 0.7
LOG_FOLD_CHANGES = np.log([4, 4, 1 / 4])  # of the first three clusters
MARKER_SHIFT = 0.5
SHIFTED_MARKERS = [(cluster, marker) for cluster in (3, 4, 5) for marker in range(3)]


def build_comparison(**keys: object) -> ComparisonConfig:
    """Return a `comparison` entry of `keys` as a user writes it; `build_designs` supplies the defaults."""
    return cast(ComparisonConfig, keys)


CASE_CONTROL = build_comparison(case="case", control="control")


@dataclass(frozen=True)
class Scenario:
    """The design of a simulated study.

    Attributes:
        sheet: One row per sample, without the `sample` column.
        effect_weights: The multiple of the effect that each sample receives.
        comparison: The entry of the config's `comparison` that tests the effect.
        correlated_by: The column whose equal values mark correlated samples.
        correlation: The correlation between such samples.
        cell_counts: The median number of cells in a control sample and in a case sample.
        changed_fraction: The baseline fraction of each cluster whose abundance changes.
        case_sd_ratio: The standard deviation between cases, divided by that between controls.
        site_shift_sd: The standard deviation of the offsets of centre "b".
    """

    sheet: SheetRows
    effect_weights: np.ndarray
    comparison: ComparisonConfig = field(default_factory=CASE_CONTROL.copy)
    correlated_by: str = "subject"
    correlation: float = 0.6
    cell_counts: tuple[int, int] = (20_000, 20_000)
    changed_fraction: float = 0.01
    case_sd_ratio: float = 1
    site_shift_sd: float = 0


def build_scenario(case_count: int, control_count: int, pair_count: int = 0, **settings: Any) -> Scenario:
    """Return a scenario of cases followed by controls, in which `pair_count` subjects are in both groups.

    `settings` are further fields of `Scenario`.
    """
    first_control = case_count - pair_count
    subjects = [*range(case_count), *range(first_control, first_control + control_count)]
    effect_weights = np.repeat([1, 0], [case_count, control_count])
    sheet = [
        {"subject": f"donor{subject}", "group": "case" if is_case else "control"}
        for subject, is_case in zip(subjects, effect_weights, strict=True)
    ]
    return Scenario(sheet, effect_weights, **settings)


def assign_columns(scenario: Scenario, **columns: Iterable[object]) -> Scenario:
    """Return `scenario` with `columns`, of one value per sample, added to its sheet as strings."""
    sheet = scenario.sheet
    for name, values in columns.items():
        sheet = [row | {name: str(value)} for row, value in zip(sheet, values, strict=True)]
    return replace(scenario, sheet=sheet)


# Plain two-group designs, which the peers can test too.
TWO_GROUP_SCENARIOS = {
    "3 v 3": build_scenario(3, 3),
    "4 v 4": build_scenario(4, 4),
    "5 v 5": build_scenario(5, 5),
    "10 v 10": build_scenario(10, 10),
    "20 v 5": build_scenario(20, 5),
    "5 pairs": build_scenario(5, 5, pair_count=5),
    "12 v 12, 3 of them paired": build_scenario(12, 12, pair_count=3),
    "10 v 10, 50,000 v 500 cells": build_scenario(10, 10, cell_counts=(500, 50_000)),
    "10 v 10, rare clusters": build_scenario(10, 10, changed_fraction=0.00005),
}
_AGES = np.linspace(20, 80, 20)
_VISITS = np.tile([0, 1], 12)
# Designs with nesting, confounding, unequal variances, or another kind of comparison.
COMPLEX_SCENARIOS = {
    "4 + 4 patients, 4 samples each": assign_columns(
        build_scenario(16, 16), subject=[f"p{index // 4}" for index in range(32)]
    ),
    "10 v 10, sites follow the groups": assign_columns(
        build_scenario(10, 10, site_shift_sd=0.5), centre=[*"aaaaaaaabb", *"bbbbbbbbaa"]
    ),
    "5 v 20, twice the spread": build_scenario(5, 20, case_sd_ratio=2),
    "5 v 20, three times the spread": build_scenario(5, 20, case_sd_ratio=3),
    "12 v 12 mice, in cages of 4": assign_columns(
        build_scenario(12, 12, correlated_by="cage", correlation=0.3), cage=np.arange(24) // 4
    ),
    "Three groups of 6": assign_columns(
        build_scenario(6, 12, comparison={"control": "control"}),
        group=np.repeat(["case", "other", "control"], 6),
    ),
    "A number, in 20": replace(
        assign_columns(build_scenario(20, 0), age=_AGES),
        effect_weights=_AGES / 40,
        comparison=build_comparison(column="age"),
    ),
    "Change, 6 v 6": replace(
        assign_columns(
            build_scenario(12, 12), subject=[f"p{index // 2}" for index in range(24)], visit=_VISITS
        ),
        effect_weights=_VISITS * np.repeat([1, 0], 12),
        comparison=CASE_CONTROL | {"change": {"column": "visit", "from": "0", "to": "1"}},
    ),
    "Survival, in 50": build_scenario(25, 25, comparison={"time": "days", "event": "died"}),
}


def _get_case_mask(scenario: Scenario) -> np.ndarray:
    """Return a mask of the samples of `scenario` that are in the case group."""
    return np.array([row["group"] == "case" for row in scenario.sheet])


def _draw_deviations(scenario: Scenario, subject_sds: Float64Array, rng: np.random.Generator) -> Float64Array:
    """Return each sample's random deviation from the baseline, of shape (samples, *subject_sds.shape)."""
    _, unit_indices = np.unique([row[scenario.correlated_by] for row in scenario.sheet], return_inverse=True)
    sample_noise, unit_noise, site_noise = rng.normal(size=(3, len(scenario.sheet), *subject_sds.shape))
    noise = np.sqrt(1 - scenario.correlation) * sample_noise
    noise += np.sqrt(scenario.correlation) * unit_noise[unit_indices]
    scaled_noise = (noise.T * np.where(_get_case_mask(scenario), scenario.case_sd_ratio, 1)).T
    is_second_site = np.array([row.get("centre") == "b" for row in scenario.sheet])
    site_offsets = np.multiply.outer(is_second_site * scenario.site_shift_sd, site_noise[0])
    return scaled_noise * subject_sds + site_offsets


def simulate_study(
    scenario: Scenario, seed: int, effect: float = 1
) -> tuple[SheetRows, PopulationStatistics]:
    """Return the sample sheet and population statistics of one study, with `effect` times the standard effect.

    Between subjects, log fractions have an SD of 0.3 to 0.8, and marker means one of about 0.15.
    """
    rng = np.random.default_rng(seed)
    sample_count = len(scenario.sheet)
    sample_effects = effect * scenario.effect_weights

    changed_count = len(LOG_FOLD_CHANGES)
    weights = rng.lognormal(0, 1, CLUSTER_COUNT - changed_count)
    unchanged_fractions = weights / weights.sum() * (1 - changed_count * scenario.changed_fraction)
    baseline_fractions = np.append([scenario.changed_fraction] * changed_count, unchanged_fractions)
    abundance_sds = rng.uniform(0.3, 0.8, CLUSTER_COUNT)
    log_abundances = np.log(baseline_fractions) + _draw_deviations(scenario, abundance_sds, rng)
    log_abundances[:, :changed_count] += np.outer(sample_effects, LOG_FOLD_CHANGES)
    abundances = np.exp(log_abundances)

    control_cell_count, case_cell_count = scenario.cell_counts
    median_totals = np.where(_get_case_mask(scenario), case_cell_count, control_cell_count)
    totals = (median_totals * rng.lognormal(0, 0.3, sample_count)).astype(int)
    counts = rng.multinomial(totals, abundances / abundances.sum(axis=1, keepdims=True))

    marker_sds = 0.15 * rng.lognormal(0, 0.3, (CLUSTER_COUNT, MARKER_COUNT))
    means = _draw_deviations(scenario, marker_sds, rng)
    means += rng.normal(size=means.shape) * CELL_SD / np.sqrt(counts.clip(1, 500))[..., None]
    for cluster, marker in SHIFTED_MARKERS:
        means[:, cluster, marker] += MARKER_SHIFT * sample_effects

    sheet = [{"sample": f"s{index:04d}", **row} for index, row in enumerate(scenario.sheet)]
    if "time" in scenario.comparison:
        event_days = rng.exponential(500 / 3.0**sample_effects)
        censoring_days = rng.uniform(200, 1500, sample_count)
        for row, event_day, censoring_day in zip(sheet, event_days, censoring_days, strict=True):
            row["days"] = f"{min(event_day, censoring_day):.0f}"
            row["died"] = str(int(event_day < censoring_day))
    return sheet, replace(
        PopulationStatistics.from_counts(counts, totals),
        markers=[f"M{index}" for index in range(MARKER_COUNT)],
        means=means,  # type: ignore[arg-type]  # rounding to float32 would change each seed's results
        variances=np.full(means.shape, CELL_SD**2),
    )
