from itertools import pairwise

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from halx.hal.tree import MergeTree
from halx.plotting.colours import (
    CASE_COLOUR,
    CONTROL_COLOUR,
    NEUTRAL_COLOUR,
    assign_group_colours,
    assign_population_colours,
    sort_levels,
)
from halx.populations.model import Population, Populations


def build_random_clustering(leaf_count, seed):
    """Return a random tree of `leaf_count` leaves, and its populations with a curated merge of leaves 0 and 1."""
    rng = np.random.default_rng(seed)
    roots = list(range(leaf_count))
    merges = []
    for node in range(leaf_count, 2 * leaf_count - 1):
        merges.append(sorted(roots.pop(rng.integers(len(roots))) for _ in range(2)))
        roots.append(node)
    tree = MergeTree.from_merges(merges, np.linspace(0.6, 0.99, leaf_count - 1))
    nodes = tuple(
        Population(node, "", tuple(sorted(leaves)), int(parent) if parent >= 0 else None)
        for node, (leaves, parent) in enumerate(zip(tree.leaves, tree.parent, strict=True))
    )
    curated = Population(len(nodes), "curated", (0, 1))
    return tree, Populations(leaf_count, {"0.5": nodes[:leaf_count], "curated": (curated,)}, "0.5", nodes)


@pytest.mark.parametrize("seed", range(3))
def test_no_cut_of_a_tree_repeats_a_colour_and_neighbours_are_distinct(seed):
    tree, clustering = build_random_clustering(80, seed)
    colours = assign_population_colours(clustering)
    for cluster_count in range(2, 81):
        cluster_by_leaf = tree.cut_at_score(tree.find_cv_score(cluster_count))
        cluster_colours = [colours[cluster] for cluster in dict.fromkeys(cluster_by_leaf[tree.leaves[-1]])]
        distances = [np.linalg.norm(np.subtract(*map(to_rgb, pair))) for pair in pairwise(cluster_colours)]
        assert len(set(cluster_colours)) == cluster_count
        assert min(distances) > 0.2
    assert all(colours[node] in map(colours.get, tree.children[node]) for node in range(80, 159))
    assert colours[159] in (colours[0], colours[1])


def test_named_populations_differ_and_unknown_cells_are_grey():
    names = ["Unknown", *map(str, range(60))]
    populations = [Population(index, name, (index,)) for index, name in enumerate(names)]
    colours = assign_population_colours(Populations.from_single_depth(61, populations))
    assert colours[0] == NEUTRAL_COLOUR
    assert len(set(colours.values())) == 61


def test_the_control_and_the_case_come_first_and_numbers_sort_naturally():
    levels = sort_levels(["day10", "not given", "R", "day2", "NR", "R", "x"], ["nr", "r"])
    assert levels == ["NR", "R", "day2", "day10", "x", "not given"]
    colours = assign_group_colours(levels)
    assert colours["NR"] == CONTROL_COLOUR
    assert colours["R"] == CASE_COLOUR
    assert colours["not given"] == NEUTRAL_COLOUR
    assert len(set(assign_group_colours(list(map(str, range(40)))).values())) == 40
