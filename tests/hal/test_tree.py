"""The cuts of a `MergeTree`."""

import subprocess
import sys

import numpy as np
import pytest

from halx.errors import HalxError
from halx.hal.tree import MergeTree

LOAD_TREE_PROGRAM = """
import sys
from halx.hal.tree import MergeTree
print(MergeTree.load(sys.argv[1]).n_leaves, "numba" in sys.modules)
"""


def build_random_tree(leaf_count, seed):
    """Return a tree whose input scores are unordered, tied and at both limits, as those of a linkage can be."""
    rng = np.random.default_rng(seed)
    active_nodes = list(range(leaf_count))
    pairs = []
    for node in range(leaf_count, 2 * leaf_count - 1):
        pairs.append([active_nodes.pop(rng.integers(len(active_nodes))) for _ in range(2)])
        active_nodes.append(node)
    scores = np.linspace(0.4, 1.2, leaf_count - 1) + rng.normal(0, 0.03, leaf_count - 1)
    return MergeTree.from_merges(pairs, scores.clip(0, 1).round(2))


def run_algorithm_1(tree, leaf, cv_score):
    """Descend from the root of `tree` toward `leaf` while the score exceeds `cv_score`, and return the node."""
    node = len(tree.score) - 1
    while tree.score[node] > cv_score:
        node = next(child for child in tree.children[node] if leaf in tree.leaves[child])
    return node


@pytest.mark.parametrize("leaf_count", [1, 2, 3, 40, 300])
def test_every_cluster_count_has_a_cv_score_of_at_most_five_decimals(leaf_count):
    tree = build_random_tree(leaf_count, seed=leaf_count)
    cluster_counts = list(range(1, leaf_count + 1))
    scores = [tree.find_cv_score(cluster_count) for cluster_count in cluster_counts]
    assert [tree.count_clusters(score) for score in scores] == cluster_counts
    assert all(0.5 <= score <= 1 and score == round(score, 5) for score in scores)


@pytest.mark.parametrize("cv_score", [0.5, 0.7, 0.9, 0.9999, 1])
def test_cut_matches_the_papers_algorithm_1(cv_score):
    tree = build_random_tree(40, seed=0)
    assert tree.cut_at_score(cv_score).tolist() == [
        run_algorithm_1(tree, leaf, cv_score) for leaf in range(40)
    ]


@pytest.mark.parametrize("leaf_count", [1, 3, 5, 6, 40])
def test_nearby_cv_scores_give_up_to_five_distinct_cuts_around_the_depth(leaf_count):
    tree = build_random_tree(leaf_count, seed=1)
    for cluster_count in range(1, leaf_count + 1):
        cv_score = tree.find_cv_score(cluster_count)
        nearby_scores = tree.find_nearby_cv_scores(cv_score)
        nearby_counts = {tree.count_clusters(score) for score in nearby_scores}
        assert cv_score in nearby_scores
        assert len(nearby_scores) == len(nearby_counts) == min(5, leaf_count)
        assert min(nearby_counts) < cluster_count < max(nearby_counts) or cluster_count in (1, leaf_count)


def test_invalid_depths_are_rejected():
    tree = build_random_tree(4, seed=0)
    for cv_score in (95, float("nan"), "0.9"):
        with pytest.raises(HalxError, match="cv-score"):
            tree.cut_at_score(cv_score)
    with pytest.raises(HalxError, match="only 4 leaves"):
        tree.find_cv_score(5)


def test_saved_tree_loads_without_importing_numba(fitted_estimator, tmp_path):
    path = tmp_path / "model.npz"
    fitted_estimator.save(path)
    output = subprocess.check_output([sys.executable, "-c", LOAD_TREE_PROGRAM, path], text=True)
    assert output.split() == [str(fitted_estimator.tree_.n_leaves), "False"]
