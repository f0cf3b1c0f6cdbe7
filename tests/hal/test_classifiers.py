"""The linkage's classifiers and their cv-scores."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import SVC

from halx.hal.linkage import compute_edge_score
from halx.hal.settings import CLASSIFIER_NAMES, LinkageSettings
from halx.hal.svm import SVM_PENALTY, SvmClassifier


def test_summed_svm_votes_match_scikit_learn(simulate_gaussians):
    cells, labels = simulate_gaussians(400, 4, 2, min_distance=2)
    is_positive = labels == 2
    member = SvmClassifier.fit(cells, is_positive, np.random.default_rng(0))
    actual_votes = SvmClassifier.from_members([member, member]).compute_votes(cells + 0.3)
    reference_svm = SVC(C=SVM_PENALTY, gamma="auto").fit(cells, is_positive)
    np.testing.assert_allclose(actual_votes, 2 * reference_svm.decision_function(cells + 0.3), atol=1e-3)


@pytest.mark.parametrize("classifier", CLASSIFIER_NAMES)
@pytest.mark.parametrize("distance_sd", [0, 2, 4])
def test_unweighted_score_is_held_out_balanced_accuracy(classifier, distance_sd):
    """For two normals, the Bayes accuracy is Φ(`distance_sd` / 2)."""
    rng = np.random.default_rng(0)
    first_cells = rng.normal(0, 0.5, (300, 4)).astype(np.float32)
    second_cells = rng.normal(0, 0.5, (1500, 4)).astype(np.float32)
    second_cells[:, 0] += distance_sd * 0.5
    settings = LinkageSettings(classifier, weighted=False, bootstraps=20)
    score = compute_edge_score(first_cells, second_cells, settings, seed=0)
    bayes_accuracy = norm.cdf(distance_sd / 2)
    assert bayes_accuracy - 0.06 < score < bayes_accuracy + 0.04


@pytest.mark.parametrize("classifier", ["svm", "forest"])
def test_single_bootstrap_scores_distant_clusters_as_distinct(classifier):
    first_cells, second_cells = np.random.default_rng(0).normal(0, 0.1, (2, 100, 4)).astype(np.float32)
    settings = LinkageSettings(classifier, weighted=False, bootstraps=1)
    assert compute_edge_score(first_cells, second_cells + 2, settings, seed=0) > 0.999


def test_score_does_not_overfit_with_more_markers_than_cells():
    pairs = np.random.default_rng(0).normal(size=(20, 2, 24, 40)).astype(np.float32)
    scores = [compute_edge_score(*pair, LinkageSettings(weighted=False), seed=0) for pair in pairs]
    assert np.mean(scores) < 0.75  # nearer to chance than to the training accuracy of 1


@pytest.mark.parametrize("classifier", CLASSIFIER_NAMES)
def test_each_classifier_labels_held_out_cells(estimators_by_classifier, cells, true_labels, classifier):
    estimator = estimators_by_classifier[classifier]
    assert estimator.model_.classifier.name == classifier
    assert adjusted_rand_score(true_labels[800:], estimator.predict(cells[800:])) > 0.97
