"""False findings with skewed numbers, outlying subjects and non-linear covariates; and power for real effects.

python -m benchmarks.robustness [DIRECTORY]   # DIRECTORY keeps the workflow's results between runs
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import zscore

from benchmarks.cohort_findings import (
    STUDY_COUNT,
    Cohort,
    compute_finding_rates,
    compute_findings,
    read_cohort,
    simulate_cohort,
)
from benchmarks.markdown_tables import print_records
from halx.statistics.design.units import Float64Array
from tests.support.simulated_studies import (
    CASE_CONTROL,
    COMPLEX_SCENARIOS,
    LOG_FOLD_CHANGES,
    SHIFTED_MARKERS,
    TWO_GROUP_SCENARIOS,
    build_comparison,
    build_scenario,
)

type Sampler = Callable[[Generator, int], Float64Array]
type StudyBuilder = Callable[[Cohort, Generator], Cohort]

NUMBER = build_comparison(column="number")
SURVIVAL = build_comparison(time="days", event="died")
CONFOUNDED_MARKER_SD = 1.0  # of a covariate's effect on a marker, in standard deviations between subjects

SAMPLERS: dict[str, Sampler] = {
    "normal": lambda rng, count: rng.normal(50, 10, count),
    "lognormal": lambda rng, count: rng.lognormal(0, 1.2, count),
    "Cauchy": lambda rng, count: rng.standard_cauchy(count),
    "one at 150": lambda rng, count: rng.permutation(np.append(rng.uniform(1, 20, count - 1), 150)),
    "80% zeros": lambda rng, count: rng.permutation(
        rng.lognormal(0, 1.2, count) * (np.arange(count) % 5 == 0)
    ),
    "50% zeros": lambda rng, count: rng.permutation(
        rng.lognormal(0, 1.2, count) * (np.arange(count) % 2 == 0)
    ),
    "stage": lambda rng, count: rng.permutation(np.arange(count) % 4 + 1.0),
}
# The covariate's distribution, and its effect as a function of its value.
CONFOUNDERS: dict[str, tuple[str, Callable[[Float64Array], Float64Array]]] = {
    "stage 4 only": ("stage", lambda values: 1.0 * (values == 4)),
    "lognormal, linear": ("lognormal", lambda values: values),
    "lognormal, logarithmic": ("lognormal", np.log),
    "Cauchy, saturating": ("Cauchy", np.arctan),
    "one at 150, saturating": ("one at 150", lambda values: np.minimum(values, 20)),
    "normal, U-shaped": ("normal", lambda values: np.square(values - 50)),
}


def simulate_null_cohort(subject_count: int, seed: int) -> Cohort:
    """Return `subject_count` simulated subjects with no effect."""
    return simulate_cohort(build_scenario(subject_count, 0), seed, 0)


def assign_outcome(cohort: Cohort, rng: Generator, outcome: str, risk: Float64Array | float = 0) -> Cohort:
    """Replace the comparison by a random `outcome`: "groups", "survival" or a key of `SAMPLERS`.

    The outcome rises with `risk`, which has one value per sample, and depends on nothing else.
    """
    count = len(cohort.sheet)
    sheet = cohort.sheet.filter(["sample", "subject", "batch"])
    if outcome == "survival":
        event_days = rng.exponential(500, count) * np.exp(-0.7 * risk)
        censoring_days = rng.uniform(200, 1500, count)
        sheet["days"] = np.minimum(event_days, censoring_days).round()
        sheet["died"] = (event_days < censoring_days).astype(int)
        return cohort._replace(sheet=sheet.astype(str), comparison=SURVIVAL)
    ranks = (risk + rng.normal(size=count)).argsort().argsort()
    if outcome == "groups":
        sheet["group"] = np.where(ranks < count / 2, "control", "case")
        return cohort._replace(sheet=sheet, comparison=CASE_CONTROL)
    sheet["number"] = np.char.mod("%.6f", np.sort(SAMPLERS[outcome](rng, count))[ranks])
    return cohort._replace(sheet=sheet, comparison=NUMBER)


def add_effect(cohort: Cohort, log_folds: Float64Array, shifts: Float64Array) -> Cohort:
    """Scale counts by exp(`log_folds`), samples by populations, and add `shifts` to the marker means."""
    statistics = cohort.statistics
    counts = np.round(statistics.counts * np.exp(log_folds)).astype(int)
    totals = statistics.totals + (counts - statistics.counts)[:, statistics.is_reference].sum(axis=1)
    totals = np.maximum(totals, counts.max(axis=1))
    statistics = replace(statistics, counts=counts, totals=totals, means=statistics.means + shifts)
    summaries = cohort.summaries + (shifts[:, :, None] if cohort.summaries.ndim == 4 else shifts)
    return cohort._replace(statistics=statistics, summaries=summaries)


def add_confounder(cohort: Cohort, rng: Generator, outcome: str, confounder: str) -> Cohort:
    """Add a covariate that drives both the outcome and a fifth of the populations and markers."""
    distribution, compute_effect = CONFOUNDERS[confounder]
    values = SAMPLERS[distribution](rng, len(cohort.sheet))
    risk = zscore(compute_effect(values))
    means = cohort.statistics.means
    abundance_slopes = rng.choice([-0.5, 0, 0.5], means.shape[1], p=[0.1, 0.8, 0.1])
    marker_slopes = rng.choice([-1, 0, 1], means.shape[1:], p=[0.1, 0.8, 0.1])
    marker_sds = pd.DataFrame(means.reshape(len(means), -1)).std().to_numpy().reshape(means.shape[1:])
    shifts = np.multiply.outer(risk, CONFOUNDED_MARKER_SD * marker_slopes * np.nan_to_num(marker_sds))
    cohort = add_effect(assign_outcome(cohort, rng, outcome, risk), np.outer(risk, abundance_slopes), shifts)
    return add_covariate(cohort, values)


def add_covariate(cohort: Cohort, values: Float64Array) -> Cohort:
    """Adjust the comparison for `values`, one per sample."""
    sheet = cohort.sheet.assign(covariate=np.char.mod("%.6f", values))
    return cohort._replace(sheet=sheet, comparison={**cohort.comparison, "covariates": ["covariate"]})


def add_outlier(cohort: Cohort, rng: Generator, outcome: str) -> Cohort:
    """Make one subject extreme in a tenth of the populations and markers.

    It is the subject with the most influence: the first to die, the one with the highest number, or a case.
    """
    cohort = assign_outcome(cohort, rng, outcome)
    sheet, means = cohort.sheet, cohort.statistics.means
    if outcome == "survival":
        index = sheet.days.astype(float).where(sheet.died == "1").argmin()
    else:
        index = (sheet.group == "case" if outcome == "groups" else sheet.number.astype(float)).argmax()
    log_folds, shifts = np.zeros(means.shape[:2]), np.zeros(means.shape)
    log_folds[index] = np.log(20) * (rng.random(means.shape[1]) < 0.1)
    shifts[index] = 2 * (rng.random(means.shape[1:]) < 0.1)
    return add_effect(cohort, log_folds, shifts)


def list_null_studies() -> dict[str, StudyBuilder]:
    """Return, by name, the functions that give a cohort an outcome that has no effect of its own."""
    builders: dict[str, StudyBuilder] = {}
    for outcome in ("lognormal", "Cauchy", "one at 150", "50% zeros", "80% zeros", "survival"):
        builders[f"outcome: {outcome}"] = partial(assign_outcome, outcome=outcome)
    for outcome in ("groups", "one at 150", "survival"):
        builders[f"outlier, {outcome}"] = partial(add_outlier, outcome=outcome)
    for confounder in CONFOUNDERS:
        builders[f"covariate {confounder}: groups"] = partial(
            add_confounder, outcome="groups", confounder=confounder
        )
    for outcome in ("lognormal", "survival"):
        for confounder in ("stage 4 only", "lognormal, logarithmic"):
            builders[f"covariate {confounder}: {outcome}"] = partial(
                add_confounder, outcome=outcome, confounder=confounder
            )
    return builders


def measure_null_rate(source: Cohort | int, build_study: StudyBuilder, study_count: int) -> dict[str, float]:
    """Return the % of studies with a finding. `source` is a real cohort, or the size of simulated ones."""
    finding_lists = []
    for seed in range(study_count):
        cohort = simulate_null_cohort(source, seed) if isinstance(source, int) else source
        finding_lists.append(compute_findings(build_study(cohort, np.random.default_rng([seed, 1])), seed))
    return compute_finding_rates(finding_lists)


def simulate_number_effect(
    seed: int, distribution: str, transform: Callable[[Float64Array], Float64Array]
) -> Cohort:
    """Return 20 simulated subjects whose changed clusters follow `transform` of a number."""
    values = SAMPLERS[distribution](np.random.default_rng([seed, 1]), 20)
    scenario = replace(
        build_scenario(20, 0), effect_weights=0.3 * zscore(transform(values)), comparison=NUMBER
    )
    cohort = simulate_cohort(scenario, seed, 1)
    return cohort._replace(sheet=cohort.sheet.assign(number=np.char.mod("%.6f", values)))


def simulate_irrelevant_covariate(seed: int, distribution: str) -> Cohort:
    """Return 10 v 10 simulated subjects with an effect, adjusted for a covariate that has none."""
    values = SAMPLERS[distribution](np.random.default_rng([seed, 1]), 20)
    return add_covariate(simulate_cohort(TWO_GROUP_SCENARIOS["10 v 10"], seed, 0.6), values)


def list_power_studies() -> dict[str, Callable[[int], Cohort]]:
    """Return, by name, the functions that simulate a study with a real effect from a seed."""
    scenarios = TWO_GROUP_SCENARIOS | COMPLEX_SCENARIOS
    names = ("3 v 3", "5 v 5", "5 pairs", "12 v 12 mice, in cages of 4", "A number, in 20", "Survival, in 50")
    simulators: dict[str, Callable[[int], Cohort]] = {
        name: partial(simulate_cohort, scenarios[name], effect=1) for name in names
    }
    effects = CONFOUNDERS | {"normal, linear": ("normal", CONFOUNDERS["lognormal, linear"][1])}
    for name, (distribution, transform) in effects.items():
        if name.endswith(("linear", "logarithmic", "saturating")):
            simulators[f"number: {name}"] = partial(
                simulate_number_effect, distribution=distribution, transform=transform
            )
    for distribution in ("normal", "stage"):
        simulators[f"10 v 10, irrelevant covariate: {distribution}"] = partial(
            simulate_irrelevant_covariate, distribution=distribution
        )
    return simulators


def measure_power(simulate_study: Callable[[int], Cohort], study_count: int) -> dict[str, float]:
    """Return the % of the changed clusters that are in the list of findings."""
    changed = {
        "abundance": set(range(len(LOG_FOLD_CHANGES))),
        "state": {cluster for cluster, _ in SHIFTED_MARKERS},
    }
    rows = pd.concat(compute_findings(simulate_study(seed), seed) for seed in range(study_count))
    is_abundance = rows.kind == "abundance"
    clusters = {"abundance": rows.cluster[is_abundance], "state": rows.cluster[~is_abundance]}
    return {
        kind: 100 * clusters[kind].isin(expected).sum() / len(expected) / study_count
        for kind, expected in changed.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(sys.argv[1] if sys.argv[1:] else scratch)
        sources: dict[str, Cohort | int] = {name: read_cohort(directory, name) for name in ("krieg", "ball")}
    for name, source in (sources | {"30 simulated subjects": 30}).items():
        print_records(
            f"{name}, {STUDY_COUNT} studies with no effect a row: % with a finding",
            [
                {"study": study, **measure_null_rate(source, build_study, STUDY_COUNT)}
                for study, build_study in list_null_studies().items()
            ],
        )
    print_records(
        f"{STUDY_COUNT} simulated studies with an effect a row: % of changed clusters listed",
        [
            {"study": name, **measure_power(simulate, STUDY_COUNT)}
            for name, simulate in list_power_studies().items()
        ],
    )


if __name__ == "__main__":
    main()
