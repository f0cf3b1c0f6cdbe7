"""Variance components fitted to data with a known answer: lme4's estimates, or a simulation's variances."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.statistics.variability.components import estimate_variance_components

VARIANCE_COLUMNS = ["var_subject", "var_centre", "var_residual"]
SUBJECT_COUNT = 12
CENTRE_COUNT = 8
REPLICATE_COUNT = 2


def compute_lme4_difference(data_directory: Path) -> float:
    """Return the largest relative difference from lme4 in any component of any HIPC population."""
    counts = pd.read_csv(data_directory / "hipc" / "manual_counts.tsv", sep="\t")
    reference_path = data_directory / "reference" / "lme4_hipc_manual.tsv"
    reference = pd.read_csv(reference_path, sep="\t", index_col="population")
    fits = [
        estimate_variance_components(counts[population] / counts.events, counts.subject, counts.centre)
        for population in reference.index
    ]
    ratios = pd.DataFrame(fits)[VARIANCE_COLUMNS].to_numpy() / reference[VARIANCE_COLUMNS].to_numpy()
    return float(abs(ratios - 1).max())


def fit_simulated_components(variances: Sequence[float], study_count: int) -> pd.DataFrame:
    """Return one row of estimates for each of `study_count` simulated, fully crossed studies.

    `variances` are those of subject, centre and residual, on the logit scale.
    """
    rng = np.random.default_rng(0)
    sample_count = SUBJECT_COUNT * CENTRE_COUNT * REPLICATE_COUNT
    subjects, centres = np.divmod(np.arange(sample_count) // REPLICATE_COUNT, CENTRE_COUNT)
    subject_sd, centre_sd, residual_sd = np.sqrt(variances)
    fits = []
    for _ in range(study_count):
        logits = rng.normal(-2, subject_sd, SUBJECT_COUNT)[subjects]
        logits += rng.normal(0, centre_sd, CENTRE_COUNT)[centres]
        logits += rng.normal(0, residual_sd, sample_count)
        fits.append(estimate_variance_components(1 / (1 + np.exp(-logits)), subjects, centres))
    return pd.DataFrame(fits)
