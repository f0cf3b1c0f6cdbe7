"""The `Cytometree` estimator: leaves, annotation, phenotype counts and input validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from halx import Cytometree, HalxError
from halx.cytometree.annotation import count_levels

parametrize_methods = pytest.mark.parametrize("method", ["valley", "paper"])


@pytest.fixture(scope="module")
def true_levels():
    """A (6000, 4) DataFrame that is 1 where a simulated cell is positive. Ki-67 is always negative."""
    rng = np.random.default_rng(0)
    cd4_levels = rng.integers(2, size=6000)
    ccr7_levels = rng.integers(2, size=6000)
    return pd.DataFrame({"CD4": cd4_levels, "CD8": 1 - cd4_levels, "CCR7": ccr7_levels, "Ki-67": 0})


@pytest.fixture(scope="module")
def cells(true_levels):
    """Simulated values of `true_levels`, with noise of unit variance."""
    return true_levels * [14, 14, 10, 0] + np.random.default_rng(1).normal(size=true_levels.shape)


@parametrize_methods
def test_scikit_learn_estimator_checks_pass(method):
    expected_failures = (
        {"check_clustering": "50 cells give no significant valley"} if method == "valley" else {}
    )
    results = check_estimator(
        Cytometree(method), expected_failed_checks=expected_failures, on_skip=None, on_fail=None
    )
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@parametrize_methods
def test_leaves_match_the_populations_for_any_row_order_and_dtype(method, cells, true_levels):
    labels = Cytometree(method).fit(cells).labels_
    reversed_labels = Cytometree(method).fit(cells[::-1].astype("f4")).labels_
    assert adjusted_rand_score(labels, 2 * true_levels["CD4"] + true_levels["CCR7"]) == 1
    assert adjusted_rand_score(labels[::-1], reversed_labels) == 1


@parametrize_methods
def test_predict_applies_the_fitted_gates_by_marker_name(method, cells):
    estimator = pickle.loads(pickle.dumps(Cytometree(method).fit(cells)))
    reordered_cells = cells.iloc[:50, ::-1].assign(Time=0)
    assert (estimator.predict(reordered_cells) == estimator.labels_[:50]).all()


@parametrize_methods
def test_first_markers_are_gated_first_even_if_unimodal(method, cells):
    estimator = Cytometree(method, first_markers=["ki67", "CCR7"]).fit(cells)
    for population in estimator.populations_:
        assert [term[:-1] for term in population.split()[:2]] == ["Ki-67", "CCR7"]


@parametrize_methods
def test_max_leaves_and_min_cells_limit_the_leaf_count(method, cells):
    assert len(Cytometree(method, max_leaves=3).fit(cells).populations_) == 3
    assert len(Cytometree(method, min_cells=2000).fit(cells).populations_) == 2


@parametrize_methods
@pytest.mark.parametrize("constant_cells", [np.ones((100, 3)), np.ones((1, 2)), np.full((500, 1), 1e30)])
def test_constant_cells_are_one_leaf(method, constant_cells):
    estimator = Cytometree(method).fit(constant_cells)
    assert estimator.populations_ == ["all cells"]
    assert (estimator.annotate(constant_cells) == "").all(axis=None)


@parametrize_methods
def test_annotation_includes_ungated_markers_and_omits_unimodal_markers(method, cells, true_levels):
    estimator = Cytometree(method).fit(cells)
    cell_signs = estimator.annotate(cells).iloc[estimator.labels_]
    assert (cell_signs.iloc[:, :3].to_numpy() == np.where(true_levels.iloc[:, :3], "+", "-")).all()
    assert set(cell_signs["Ki-67"]) == {""}
    assert set(estimator.annotate(cells, {"Ki-67": 2})["Ki-67"]) == {"-", "+"}


@parametrize_methods
@pytest.mark.parametrize("fractions", [(0.6, 0.15, 0.25), (0.25, 0.15, 0.6)])
@pytest.mark.parametrize("seed", range(2))
def test_three_levels_are_annotated_and_counted(method, fractions, seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice(3, 6000, p=fractions)
    means = np.column_stack([10 * levels, 40 * (levels == 0), 40 * (levels == 2)])
    cells = pd.DataFrame(rng.normal(means), columns=["CD38", "A", "B"])
    estimator = Cytometree(method).fit(cells)
    cell_signs = estimator.annotate(cells)["CD38"].to_numpy()[estimator.labels_]
    assert (cell_signs == np.array(["-", "+", "++"])[levels]).all()
    counts = estimator.count(cells, {"-": "CD38-", "+": "CD38+", "++": "CD38++"})
    assert counts["cells"].tolist() == np.bincount(levels).tolist()


@pytest.mark.parametrize(
    "fractions", [(0.5, 0.5), (0.99, 0.01), (0.05, 0.95), (0.1, 0.8, 0.1), (0.9, 0.05, 0.05)]
)
def test_gated_marker_has_one_level_per_mode_at_any_fractions(fractions):
    rng = np.random.default_rng(0)
    values = rng.normal(10 * rng.choice(len(fractions), 6000, p=fractions))
    assert count_levels(values, is_gated=True) == len(fractions)


@parametrize_methods
def test_phenotypes_are_counted_or_unresolved_but_never_zero(method, cells, true_levels):
    phenotypes = {"naive": "CD4+ CD8- CCR7+", "both": "CD4+ CD8+", "cycling": "CD4+ Ki-67+"}
    counts = Cytometree(method).fit(cells).count(cells, phenotypes)
    assert counts.loc["naive", "cells"] == (true_levels["CD4"] & true_levels["CCR7"]).sum()
    assert counts["resolved"].tolist() == [True, False, False]
    assert counts[["cells", "fraction"]][1:].isna().all(axis=None)


def test_phenotype_on_a_noise_channel_is_unresolved():
    rng = np.random.default_rng(3)
    ion_counts = {
        "CD3": rng.poisson(200 * rng.integers(2, size=20_000) + 0.5),
        "CD34": rng.geometric(0.5, 20_000) - 1,
    }
    cells = np.arcsinh(pd.DataFrame(ion_counts) / 5)
    assert not Cytometree().fit(cells).count(cells, {"stem": "CD34+"})["resolved"].item()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "papr"}, 'Closest: "paper"'),
        ({"threshold": float("nan")}, "threshold"),
        ({"min_cells": 0}, "min_cells"),
        ({"first_markers": ["CD44"]}, '"CD44" is not among'),
        ({"first_markers": [9]}, "no column 9"),
        ({"first_markers": ["CD4", 0]}, "twice"),
        ({"skip_zeros": True}, "paper"),
    ],
)
def test_invalid_setting_raises_a_descriptive_error(cells, settings, message):
    with pytest.raises(HalxError, match=message):
        Cytometree(**settings).fit(cells)


def test_missing_values_are_rejected(cells):
    with pytest.raises(HalxError, match="NaN"):
        Cytometree().fit(cells.mask(cells > 15))
