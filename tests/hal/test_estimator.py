"""The `HalX` estimator's interface, determinism and input validation."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from halx import HalX, HalxError
from halx.numerics.threads import get_thread_count

MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD14", "CD56"]
PRINT_FINGERPRINT_PROGRAM = """
import sys, zlib, numpy, halx
estimator = halx.HalX(embedding={"cells": 6000}).fit(numpy.load(sys.argv[1]))
print(estimator.model_.fingerprint, zlib.crc32(estimator.labels_))
"""


def test_scikit_learn_estimator_checks_pass():
    expected_failures = {
        "check_clustering": "a cluster's id is its tree node, so ids are not consecutive from 0"
    }
    results = check_estimator(HalX(), expected_failed_checks=expected_failures, on_fail=None, on_skip=None)
    failures = [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ]
    assert failures == []


def test_cloned_and_unpickled_estimators_give_the_same_labels(fitted_estimator, cells):
    np.testing.assert_array_equal(clone(fitted_estimator).fit_predict(cells), fitted_estimator.labels_)
    unpickled_estimator = pickle.loads(pickle.dumps(fitted_estimator))
    np.testing.assert_array_equal(unpickled_estimator.predict(cells), fitted_estimator.labels_)


def test_depth_is_set_by_either_cv_score_or_n_clusters(fitted_estimator, cells):
    for cluster_count in (1, 3, 8):
        assert len(set(fitted_estimator.predict(cells, n_clusters=cluster_count))) == cluster_count
    leaf_labels = fitted_estimator.predict(cells, cv_score=0.5)
    cluster_labels = fitted_estimator.predict(cells, n_clusters=3)
    assert len(set(leaf_labels)) == fitted_estimator.tree_.n_leaves
    for leaf, cluster in set(zip(leaf_labels, cluster_labels, strict=True)):
        assert leaf in fitted_estimator.tree_.leaves[cluster]
    with pytest.raises(HalxError, match="not both"):
        fitted_estimator.predict(cells, cv_score=0.9, n_clusters=3)


def test_data_frame_columns_are_matched_by_name(fitted_estimator, cells, tmp_path):
    frame = pd.DataFrame(cells, columns=MARKERS)
    HalX().fit(frame).save(tmp_path / "model.npz")
    estimator = HalX.load(tmp_path / "model.npz")
    reordered_frame = frame[MARKERS[::-1]].assign(donor="a")
    np.testing.assert_array_equal(estimator.predict(reordered_frame), fitted_estimator.labels_)
    with pytest.raises(HalxError, match=r'no column "CD56".*CD-56'):
        estimator.predict(frame.rename(columns={"CD56": "CD-56"}))
    with pytest.raises(HalxError, match="not numeric: donor"):
        HalX().fit(frame.assign(donor="a"))
    with pytest.raises(HalxError, match="named CD3"):
        HalX().fit(frame.rename(columns={"CD4": "CD3"}))


def test_fit_is_invariant_to_marker_order_memory_layout_and_dtype(fitted_estimator, cells):
    expected_labels = fitted_estimator.predict(cells, 0.5)
    for variant in (cells[:, [3, 0, 5, 1, 4, 2]], np.asfortranarray(cells), cells.astype(np.float64)):
        np.testing.assert_array_equal(HalX().fit(variant).predict(variant, 0.5), expected_labels)


def test_fit_is_identical_across_processes_and_thread_counts(simulate_gaussians, tmp_path):
    cells, _ = simulate_gaussians(70_000, 20, 6, min_distance=4)
    cells_path = tmp_path / "cells.npy"
    np.save(cells_path, cells)
    variable_names = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
    outputs = []
    for thread_count in ("1", "3"):
        environment = os.environ | dict.fromkeys(variable_names, thread_count)
        command = [sys.executable, "-c", PRINT_FINGERPRINT_PROGRAM, cells_path]
        outputs.append(subprocess.check_output(command, env=environment, text=True))
    assert outputs[0] == outputs[1]
    assert outputs[0].split()[0] == HalX(embedding={"cells": 6000}).fit(cells).model_.fingerprint


def test_ensembles_do_not_depend_on_the_thread_count(estimators_by_classifier, cells, monkeypatch):
    estimator = estimators_by_classifier["forest"]
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3" if get_thread_count() == 1 else "1")
    refitted_estimator = HalX(linkage=estimator.linkage).fit(cells[:800])
    assert refitted_estimator.model_.fingerprint == estimator.model_.fingerprint


@pytest.mark.parametrize("row", [0, 2999])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_is_reported_even_outside_the_downsample(cells, row, value):
    frame = pd.DataFrame(cells.copy(), columns=MARKERS)
    frame.loc[row, "CD8"] = value
    estimator = HalX(downsample=100)
    with pytest.raises(HalxError, match='1 in "CD8"'):
        estimator.fit(frame)
    with pytest.raises(NotFittedError):
        estimator.predict(cells)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scaling": "zscore"}, "per_marker"),
        ({"embedding": "t-sne"}, 'Closest: "tsne"'),
        ({"embedding": {"neighbors": 5}}, 'Closest: "neighbours"'),
        ({"linkage": 3}, "dict"),
        ({"downsample": 0.1}, "whole number"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_invalid_parameter_raises_a_descriptive_error(cells, parameters, message):
    with pytest.raises(HalxError, match=message):
        HalX(**parameters).fit(cells)


@pytest.mark.parametrize("convert_input", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_large_input_is_not_copied(cells, convert_input):
    large_input = convert_input(np.tile(cells.astype(np.float64), (300, 1)))
    estimator = HalX(downsample=1000)
    estimator.fit(cells)  # load the kernels before the measurement
    tracemalloc.start()
    estimator.fit(large_input)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < large_input.size * 8 / 3


@pytest.mark.parametrize("extreme_value", [1e4, -1e8, 1e300])
@pytest.mark.parametrize("scaling", ["pooled", "per_marker"])
def test_single_extreme_value_does_not_change_other_labels(extreme_value, scaling):
    true_labels = np.arange(3000) % 5
    cells = np.random.default_rng(0).normal(size=(3000, 6)) + 10 * np.eye(6)[true_labels]
    cells[0, 2] = extreme_value
    estimator = HalX(scaling=scaling).fit(cells)
    label_pairs = set(zip(true_labels[1:], estimator.labels_[1:], strict=True))
    assert len(set(estimator.labels_[1:])) == len(label_pairs) == 5
    assert estimator.outliers(cells)[0]
