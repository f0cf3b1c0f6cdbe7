"""Variance components, against lme4, statsmodels, the analysis of variance and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from statsmodels.formula.api import mixedlm

from halx.statistics.variability.components import estimate_variance_components
from tests.support.variance_components import (
    VARIANCE_COLUMNS,
    compute_lme4_difference,
    fit_simulated_components,
)


def simulate_balanced_design(subject_count, centre_count, standard_deviations, seed=0):
    """Return the fractions, subjects and centres of a study with a sample of each subject at each centre.

    `standard_deviations` are the subjects', the centres' and the residuals', on the logit scale.
    """
    rng = np.random.default_rng(seed)
    subject_sd, centre_sd, residual_sd = standard_deviations
    subjects, centres = np.divmod(np.arange(subject_count * centre_count), centre_count)
    logits = rng.normal(0, subject_sd, subject_count)[subjects]
    logits += rng.normal(0, centre_sd, centre_count)[centres]
    logits += rng.normal(0, residual_sd, len(logits))
    return expit(logits), subjects, centres


def test_components_match_lme4(data):
    assert compute_lme4_difference(data) < 0.001


@pytest.mark.parametrize("subject_count", [6, 400])
def test_a_balanced_design_matches_the_analysis_of_variance(subject_count):
    centre_count = 5
    fractions, subjects, centres = simulate_balanced_design(subject_count, centre_count, (1, 0.7, 0.2))
    logits = logit(fractions).reshape(subject_count, centre_count)
    subject_means = logits.mean(axis=1)
    centre_means = logits.mean(axis=0)
    residuals = logits - subject_means[:, None] - centre_means + logits.mean()
    residual_variance = (residuals**2).sum() / (subject_count - 1) / (centre_count - 1)
    expected = (
        subject_means.var(ddof=1) - residual_variance / centre_count,
        centre_means.var(ddof=1) - residual_variance / subject_count,
        residual_variance,
    )
    fit = estimate_variance_components(fractions, subjects, centres)
    assert (fit.var_subject, fit.var_centre, fit.var_residual) == pytest.approx(expected, rel=1e-3)
    assert fit.converged


@pytest.mark.parametrize("true_variances", [(0.5, 0.1, 0.05), (0.5, 0, 0.05), (0, 0, 0.05)])
def test_simulated_components_are_recovered_and_zero_is_reached(true_variances):
    fits = fit_simulated_components(true_variances, study_count=80)
    assert fits[VARIANCE_COLUMNS].mean().tolist() == pytest.approx(true_variances, rel=0.15, abs=0.002)
    assert fits["converged"].all()
    zero_fraction = (fits["var_centre"] == 0).mean()
    assert (zero_fraction > 0.4) == (true_variances[1] == 0)


def test_fractions_without_a_logit_are_excluded_and_counted():
    fractions, subjects, centres = simulate_balanced_design(5, 5, (1, 1, 0.3))
    fit = estimate_variance_components([*fractions, 0, 1, np.nan], [*subjects, 0, 1, 9], [*centres, 0, 1, 9])
    assert (fit.samples, fit.left_out) == (25, 3)
    assert fit.var_subject == estimate_variance_components(fractions, subjects, centres).var_subject


@pytest.mark.parametrize(
    ("subjects", "centres", "expected_message"),
    [
        ("aaabbb", "xyzxyz", "Too few subjects: 2"),
        ("abcabc", "xxxxxx", "Too few centres: 1"),
        ("abcdef", "xyzxyz", "Every subject has one sample"),
        ("aabbcc", "xxyyzz", "cannot be told from centres"),
    ],
)
def test_an_unidentifiable_design_gets_a_reason_and_no_variances(subjects, centres, expected_message):
    fit = estimate_variance_components(np.linspace(0.1, 0.6, 6), list(subjects), list(centres))
    assert expected_message in fit.note
    assert np.isnan([fit.var_subject, fit.var_centre, fit.var_residual]).all()


@pytest.mark.parametrize("seed", range(5))
def test_an_unbounded_likelihood_is_marked_as_not_converged(seed):
    fit = estimate_variance_components(*simulate_balanced_design(5, 4, (1, 1, 0), seed))
    assert (fit.converged, fit.note) == (False, "The fit did not converge.")


@pytest.mark.parametrize("seed", range(3))
def test_an_unbalanced_design_matches_statsmodels(seed):
    is_retained = np.random.default_rng(seed).random(60) < 0.75
    balanced_design = simulate_balanced_design(10, 6, (1, 0.7, 0.3), seed)
    fractions, subjects, centres = (values[is_retained] for values in balanced_design)
    table = pd.DataFrame({"y": logit(fractions), "subject": subjects, "centre": centres})
    random_effects = {name: f"0 + C({name})" for name in ("centre", "subject")}
    model = mixedlm("y ~ 1", table, groups=np.zeros(len(table)), vc_formula=random_effects)
    expected = model.fit(method="powell", ftol=1e-12)
    fit = estimate_variance_components(fractions, subjects, centres)
    assert (fit.var_centre, fit.var_subject, fit.var_residual) == pytest.approx(
        [*expected.vcomp, expected.scale], rel=1e-3
    )
