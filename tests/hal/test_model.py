"""Prediction by a `HalModel`, and its file format."""

from pathlib import Path

import numpy as np
import pytest

from halx import HalX, HalxError
from halx.hal.model import HalModel
from halx.hal.settings import CLASSIFIER_NAMES
from halx.io.archive import read_archive, write_archive

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("classifier", CLASSIFIER_NAMES)
def test_saved_model_gives_the_same_leaves(estimators_by_classifier, cells, tmp_path, classifier):
    model = estimators_by_classifier[classifier].model_
    model.save(tmp_path / "model.npz")
    loaded_model = HalModel.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded_model.classify_cells(cells), model.classify_cells(cells))
    assert loaded_model.fingerprint == model.fingerprint
    assert loaded_model.cv_score == model.cv_score


@pytest.mark.parametrize("classifier", CLASSIFIER_NAMES)
def test_format_1_models_load_and_give_their_stored_labels(classifier):
    """These files represent users' stored models: never regenerate them."""
    expected = np.load(FORMAT_1_DIRECTORY / "expected.npz")
    cells = expected["cells"]
    estimator = HalX.load(FORMAT_1_DIRECTORY / f"{classifier}.npz")
    np.testing.assert_array_equal(estimator.predict(cells), expected[f"{classifier}_clusters"])
    np.testing.assert_array_equal(estimator.predict(cells, cv_score=0.5), expected[f"{classifier}_leaves"])
    np.testing.assert_array_equal(estimator.outliers(cells), expected[f"{classifier}_outliers"])
    assert estimator.model_.extra == {"cells": "simulated"}


@pytest.mark.parametrize("classifier", CLASSIFIER_NAMES)
def test_leaves_are_invariant_to_block_size_and_memory_layout(estimators_by_classifier, classifier):
    model = estimators_by_classifier[classifier].model_
    cells = np.random.default_rng(0).normal(0, 6, (5000, 6)).astype(np.float32)  # many are near a boundary
    expected = model.classify_cells(cells)
    for block_size in (97, 4097):
        starts = range(0, len(cells), block_size)
        block_results = [model.classify_cells(cells[start : start + block_size]) for start in starts]
        np.testing.assert_array_equal(np.hstack(block_results), expected)
    strided_cells = cells.repeat(2, 0)[::2]
    for variant in (np.asfortranarray(cells), cells.astype(np.float64), cells.astype(">f4"), strided_cells):
        np.testing.assert_array_equal(model.classify_cells(variant), expected)


def test_out_of_distribution_cells_are_flagged_and_still_labelled(fitted_estimator, simulate_gaussians):
    new_cells, _ = simulate_gaussians(6000, 6, 5)
    assert fitted_estimator.outliers(new_cells).mean() < 0.005
    new_cells[:, 0] += 100
    assert fitted_estimator.outliers(new_cells).all()
    assert set(fitted_estimator.predict(new_cells)) <= set(fitted_estimator.labels_)


def test_saving_a_loaded_model_preserves_its_extra_metadata(fitted_estimator, tmp_path):
    extra = {"preparation": {"cofactor": 5}}
    fitted_estimator.model_.save(tmp_path / "first.npz", extra=extra)
    HalX.load(tmp_path / "first.npz").save(tmp_path / "second.npz")
    assert (tmp_path / "second.npz").read_bytes() == (tmp_path / "first.npz").read_bytes()
    assert HalModel.load(tmp_path / "second.npz").extra == extra


@pytest.mark.parametrize(
    ("modify_archive", "message"),
    [
        (lambda metadata, arrays: metadata.update(format=2), "format 2.*Upgrade"),
        (lambda metadata, arrays: metadata.pop("kind"), "not a HAL-x model"),
        (lambda metadata, arrays: arrays.pop("tree.score"), "damaged"),
        (lambda metadata, arrays: arrays.update({"classifier.bias": np.zeros(2, np.float32)}), "damaged"),
    ],
)
def test_newer_or_modified_model_is_rejected(fitted_estimator, tmp_path, modify_archive, message):
    path = tmp_path / "model.npz"
    fitted_estimator.save(path)
    metadata, arrays = read_archive(path)
    modify_archive(metadata, arrays)
    write_archive(path, metadata, arrays)
    with pytest.raises(HalxError, match=f"model.npz.*{message}"):
        HalX.load(path)


def test_truncated_model_is_rejected(fitted_estimator, tmp_path):
    path = tmp_path / "model.npz"
    fitted_estimator.save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(HalxError, match="damaged"):
        HalX.load(path)
