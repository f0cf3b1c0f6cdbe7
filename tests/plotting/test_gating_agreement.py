import numpy as np
import pandas as pd
import pytest

from halx import Cytometree
from halx.plotting.figures.gating_agreement import build_tree_views, plot_hexbins, plot_scores_by_centre
from tests.plotting.artists import list_x_tick_labels


@pytest.mark.parametrize(
    ("centres", "expected_ticks"),
    [({"a": "Oslo", "b": "Lyon"}, ["Lyon", "Oslo"]), ({"a": "halx"}, ["halx"]), ({}, ["all samples"])],
)
def test_each_score_is_drawn_at_its_samples_centre(centres, expected_ticks):
    f_measures = {sample: {"a": 0.9, "b": 0.8}[sample] for sample in centres or "a"}
    scores = pd.DataFrame(
        {"sample": list(f_measures), "method": "halx", "metric": "f_measure", "value": f_measures.values()}
    )
    axes = plot_scores_by_centre(scores, centres).axes[0]
    assert list_x_tick_labels(axes) == expected_ticks
    actual = {expected_ticks[round(x)]: y for x, y in axes.collections[0].get_offsets()}
    assert actual == {centres.get(sample, "all samples"): score for sample, score in f_measures.items()}


def test_hexagons_differ_only_where_the_gates_do():
    rng = np.random.default_rng(0)
    is_positive = rng.integers(2, size=(4000, 2))
    cells = rng.normal(12.0 * is_positive)
    markers = ["CD4", "CCR7"]
    model = Cytometree().fit(cells)
    views = build_tree_views(model.tree_, cells, markers)
    manual_labels = 1 + is_positive @ [1, 2]

    def has_equal_panels(leaves):
        """Return whether the panels for `manual_labels` and `leaves` have equal hexbin values."""
        figure = plot_hexbins(cells, markers, views[:1], manual_labels, leaves, dict(enumerate("_abcd")))
        return np.array_equal(*(axes.collections[0].get_array() for axes in figure.axes))

    assert has_equal_panels(model.labels_)
    assert not has_equal_panels(model.labels_ // 2)
