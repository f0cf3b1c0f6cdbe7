"""Forest traversal, against scikit-learn and hand-built trees."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from halx.numerics.forest import ForestClassifier, predict_classes


def test_forest_votes_match_scikit_learn_trees():
    is_positive = np.arange(400) % 2 == 1
    cells = np.random.default_rng(0).normal(is_positive[:, None], 1, (400, 4)).astype(np.float32)
    test_cells = cells + 0.3
    members = []
    expected_votes = np.zeros(400)
    for seed in range(3):
        members.append(ForestClassifier.fit(cells, is_positive, np.random.default_rng(seed)))
        tree_seed = np.random.default_rng(seed).integers(2**31)
        tree = DecisionTreeClassifier(max_features="sqrt", min_samples_leaf=2, random_state=tree_seed)
        tree.fit(cells, is_positive, np.full(400, 1 / 200))
        expected_votes += tree.predict_proba(test_cells) @ [-1, 1]
    actual_votes = ForestClassifier.from_members(members).compute_votes(test_cells)
    np.testing.assert_allclose(actual_votes, expected_votes, atol=1e-9)


@pytest.mark.parametrize(
    ("tree_classes", "early_stopping_votes", "expected_class", "expected_fraction"),
    [
        ([1, 1, 2, 2, 2], None, 2, 3 / 5),
        ([1, 1, 2, 2, 2], 2, 1, 1),
        ([1, 2, 2, 2, 2, 2, 1, 1], 2, 2, 5 / 6),
        ([1, 2, 2, 2, 2, 1, 1], 2, 2, 4 / 7),
    ],
)
def test_early_stopping_requires_three_more_votes_per_dissenting_vote(
    tree_classes, early_stopping_votes, expected_class, expected_fraction
):
    # Each tree is a single leaf.
    nodes = np.array([(-1, tree_class) for tree_class in tree_classes], np.int32)
    roots = np.arange(len(nodes), dtype=np.int32)
    cells = np.zeros((2, 1), np.float32)
    classes, fractions = predict_classes(cells, roots, nodes, np.zeros(len(nodes)), 3, early_stopping_votes)
    assert classes.tolist() == [expected_class] * 2
    assert fractions == pytest.approx(expected_fraction)
