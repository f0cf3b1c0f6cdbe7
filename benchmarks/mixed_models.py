"""The CPU time and accuracy of the variance components against statsmodels' MixedLM, by cohort size."""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

from halx.statistics.variability.components import estimate_variance_components

COMPONENT_COLUMNS = ["var_subject", "var_centre", "var_residual"]
REPEAT_COUNT = 3
SIMULATED_SUBJECT_COUNTS = (50, 100, 200)
SIMULATED_CENTRE_COUNT = 5

type FitFunction = Callable[[pd.Series, pd.Series, pd.Series], list[float]]


def fit_with_halx(fractions: pd.Series, subjects: pd.Series, centres: pd.Series) -> list[float]:
    """Return halx's subject, centre and residual variances of logit(`fractions`)."""
    components = estimate_variance_components(fractions, subjects, centres)
    return [components.var_subject, components.var_centre, components.var_residual]


def fit_with_statsmodels(
    fractions: pd.Series, subjects: pd.Series, centres: pd.Series, optimiser: str
) -> list[float]:
    """Return the same from MixedLM with `optimiser`. It gets matrices, so that no time goes to parsing formulas."""
    logits = np.log(fractions / (1 - fractions)).to_numpy()
    indicators = [pd.get_dummies(factor, dtype=float) for factor in (subjects, centres)]
    random_effects = VCSpec(
        ["subject", "centre"],
        [[list(matrix.columns)] for matrix in indicators],
        [[matrix.to_numpy()] for matrix in indicators],
    )
    model = MixedLM(logits, np.ones((len(logits), 1)), np.zeros(len(logits)), exog_vc=random_effects)
    with warnings.catch_warnings(action="ignore"):
        fit = model.fit(method=optimiser)
    return [*fit.vcomp, fit.scale]


def measure_fit(fit: FitFunction, counts: pd.DataFrame, reference: pd.DataFrame) -> dict[str, float]:
    """Return the CPU time of `fit` for a population of `counts`, and its relative error from lme4's `reference`."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.process_time()
        variances = [
            fit(counts[population] / counts.events, counts.subject, counts.centre)
            for population in reference.index
        ]
        durations.append(time.process_time() - start_time)
    relative_errors = np.abs(np.array(variances) / reference[COMPONENT_COLUMNS].to_numpy() - 1)
    return {
        "CPU ms per population": 1000 * min(durations) / len(reference),
        "largest relative error": relative_errors.max(),
    }


def time_simulated_fit(fit: FitFunction, subject_count: int) -> float:
    """Return the CPU milliseconds of `fit` for a simulated study, with `subject_count` subjects at every centre."""
    rng = np.random.default_rng(0)
    subjects, centres = np.divmod(np.arange(subject_count * SIMULATED_CENTRE_COUNT), SIMULATED_CENTRE_COUNT)
    logits = rng.normal(0, 1, subject_count)[subjects]
    logits += rng.normal(0, 0.7, SIMULATED_CENTRE_COUNT)[centres]
    logits += rng.normal(0, 0.2, len(logits))
    start_time = time.process_time()
    fit(pd.Series(expit(logits)), pd.Series(subjects), pd.Series(centres))
    return 1000 * (time.process_time() - start_time)


def main() -> None:
    """Print the time and error of each fit on HIPC's manual counts, and the times on larger, simulated studies."""
    data_directory = Path(os.environ["HALX_DATA"])
    counts = pd.read_csv(data_directory / "hipc" / "manual_counts.tsv", sep="\t")
    reference_path = data_directory / "reference" / "lme4_hipc_manual.tsv"
    reference = pd.read_csv(reference_path, sep="\t", index_col="population")
    fits: dict[str, FitFunction] = {"halx": fit_with_halx}
    for optimiser in ("bfgs", "lbfgs", "cg", "powell", "nm"):
        fits[f"statsmodels, {optimiser}"] = partial(fit_with_statsmodels, optimiser=optimiser)
    measurements = {name: measure_fit(fit, counts, reference) for name, fit in fits.items()}
    print(pd.DataFrame(measurements).T.to_string(float_format="{:.3g}".format))

    durations = {
        name: [time_simulated_fit(fits[name], subject_count) for subject_count in SIMULATED_SUBJECT_COUNTS]
        for name in ("halx", "statsmodels, lbfgs")  # the fastest of its optimisers on HIPC
    }
    print(f"\nCPU ms per population, by the number of simulated subjects at {SIMULATED_CENTRE_COUNT} centres")
    print(pd.DataFrame(durations, index=SIMULATED_SUBJECT_COUNTS).round().to_string())


if __name__ == "__main__":
    main()
