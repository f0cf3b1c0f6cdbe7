import numpy as np
import pandas as pd
import pytest

from halx import Cytometree, HalX, HalxError

CELLS = np.random.default_rng(0).normal(size=(900, 3)) + 9 * np.eye(3)[np.arange(900) % 3]
COLUMN_LABELS = [range(3), [7, 1, 0], pd.MultiIndex.from_product([["FL"], [*"abc"]]), ["CD3", 4, 2.5]]


@pytest.mark.parametrize("estimator", [HalX, Cytometree])
@pytest.mark.parametrize("columns", COLUMN_LABELS)
def test_columns_are_matched_by_their_labels_of_any_type(estimator, columns):
    cells = pd.DataFrame(CELLS, columns=columns)
    model = estimator().fit(cells)
    assert len(set(model.labels_)) == 3
    assert (model.predict(cells.iloc[:, [2, 0, 1]]) == model.labels_).all()
    with pytest.raises(HalxError, match="no column"):
        model.predict(cells.iloc[:, [2, 0, 0]])


def test_a_saved_model_matches_columns_by_label(tmp_path):
    cells = pd.DataFrame(CELLS, columns=COLUMN_LABELS[2])
    model = HalX().fit(cells)
    model.save(tmp_path / "model.npz")
    assert (HalX.load(tmp_path / "model.npz").predict(cells.iloc[:, ::-1]) == model.labels_).all()


@pytest.mark.parametrize("estimator", [HalX, Cytometree])
def test_a_model_fitted_to_an_array_matches_integer_column_labels(estimator):
    model = estimator().fit(CELLS)
    assert (model.predict(pd.DataFrame(CELLS)[[2, 0, 1]]) == model.labels_).all()
