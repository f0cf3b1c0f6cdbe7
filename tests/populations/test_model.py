"""Populations over a small tree: their medians, names and curation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from halx.populations.cluster_marker_names import name_nodes
from halx.populations.curation import CURATED_DEPTH, apply_curation, resolve_node_names
from halx.populations.model import Population, Populations
from halx.populations.sorted_cells import LeafOrder
from halx.populations.source_files import SourceFiles
from halx.populations.store import write_labels, write_populations
from halx.statistics.scores.tables import write_score_tables

# The tree ((0, 1), (2, 3)).
NODE_LEAVES = [(0,), (1,), (2,), (3,), (0, 1), (2, 3), (0, 1, 2, 3)]
NODE_PARENTS = np.array([4, 4, 5, 5, 6, 6, -1])
NODES = [Population(node, f"auto{node}", leaves) for node, leaves in enumerate(NODE_LEAVES)]
CLUSTERING = Populations(4, {"0.9": (NODES[4], NODES[5]), "0.5": tuple(NODES[:4])}, "0.9")


def get_leaves_by_name(clustering, depth):
    """Return the leaves of each cluster of `clustering` at `depth`, by the cluster's name."""
    return {cluster.name: cluster.leaves for cluster in clustering.depths[depth]}


@pytest.mark.parametrize("event_count", [1, 2, 7, 20, 61, 200, 1500])
def test_medians_equal_numpy_medians_and_exclude_pregated_events(event_count):
    rng = np.random.default_rng(event_count)
    values = rng.poisson(2, (3, event_count)).astype(np.float32)
    values[0] = rng.normal(size=event_count)
    leaves_by_source = [rng.integers(-1, 4, event_count).astype(np.int16) for _ in range(2)]
    memberships = Populations.from_single_depth(4, NODES).build_membership_matrix()

    def read_blocks(consume_block):
        """Call `consume_block` with the row slice and values of each of two blocks."""
        for rows in (slice(0, 3), slice(3, event_count)):
            consume_block(rows, values.T[rows].copy())

    medians = LeafOrder(leaves_by_source, [memberships] * 2).compute_medians(read_blocks, 3)
    for (leaves, cluster), actual in zip(product(leaves_by_source, NODES), medians, strict=True):
        is_member = np.isin(leaves, cluster.leaves)
        expected = np.median(values[:, is_member], axis=1) if is_member.any() else np.nan
        np.testing.assert_array_equal(actual, expected)


def test_a_pregated_event_is_in_no_cluster():
    assert CLUSTERING.map_leaves_to_ids(np.array([0, 3, -1]), CLUSTERING.depths["0.9"]).tolist() == [4, 5, -1]


def test_names_have_the_lineage_marker_and_the_markers_that_distinguish_siblings():
    markers = ["CD3", "CD19", "CD4", "IgD", "noise"]
    centres = np.array([[4, 0, 4, 0, 1], [4, 0, 0, 0, 1], [0, 4, 0, 4, 1], [0, 4, 0, 0, 1]])
    leaves = np.repeat(np.arange(4), 200)
    cells = np.random.default_rng(0).normal(centres[leaves], 0.3).astype(np.float32)
    names = name_nodes(cells, leaves, NODE_LEAVES, NODE_PARENTS, markers)
    expected_terms = [
        {"CD3+", "CD4+"},
        {"CD3+", "CD4-"},
        {"CD19+", "IgD+"},
        {"CD19+", "IgD-"},
        {"CD3+"},
        {"CD19+"},
    ]
    assert all(terms <= set(name.split()) for terms, name in zip(expected_terms, names, strict=False))
    assert not any("noise" in name for name in names)


def test_renaming_a_cluster_moves_no_cell():
    curated = apply_curation(CLUSTERING, NODES, {4: "T"})
    assert get_leaves_by_name(curated, "0.9") == {"T": (0, 1), "auto5": (2, 3)}
    assert get_leaves_by_name(curated, CURATED_DEPTH) == {"T": (0, 1), "auto5": (2, 3)}
    assert curated.depths["0.5"] == CLUSTERING.depths["0.5"]


def test_clusters_of_different_depths_merge_under_one_name():
    curated = apply_curation(CLUSTERING, NODES, {4: "mixed", 2: "mixed"})
    assert get_leaves_by_name(curated, CURATED_DEPTH) == {"mixed": (0, 1, 2), "auto3": (3,)}
    assert get_leaves_by_name(curated, "0.9") == {"auto4": (0, 1), "auto5": (2, 3)}


def test_a_merged_cluster_can_be_renamed_and_extended_by_its_id():
    names = {0: "T", 3: "T"}
    curated_clusters = apply_curation(CLUSTERING, NODES, names).depths[CURATED_DEPTH]
    merged_id = next(cluster.id for cluster in curated_clusters if cluster.name == "T")
    extended_names = names | {merged_id: "L", 1: "L"}
    assert resolve_node_names(CLUSTERING, NODES, extended_names) == ({0: "L", 3: "L", 1: "L"}, [])
    assert resolve_node_names(CLUSTERING, NODES, {0: "T", 1: "T", 4: "L"}) == ({0: "L", 1: "L", 4: "L"}, [])
    assert resolve_node_names(CLUSTERING, NODES, {merged_id: "L", 99: "L"}) == ({}, [merged_id, 99])


def test_the_remainder_of_a_cluster_can_be_named_by_its_id():
    single_cluster = Populations(4, {"1.0": (NODES[6],)}, "1.0")
    remainder = apply_curation(single_cluster, NODES, {1: "Treg"}).depths[CURATED_DEPTH][-1]
    assert (remainder.name, remainder.leaves) == ("other auto6", (0, 2, 3))
    names = {1: "Treg", remainder.id: "T"}
    assert resolve_node_names(single_cluster, NODES, names) == ({1: "Treg", 0: "T", 5: "T"}, [])


def test_curation_is_scored_separately_and_does_not_change_the_model_score(tmp_path):
    truth = SourceFiles.from_results(tmp_path, "manual")
    source = SourceFiles.from_results(tmp_path, "halx")
    write_populations(truth.populations, Populations.from_single_depth(2, NODES[:2]))
    write_labels(truth.labels, "a", {"leaf": np.array([0, 0, 0, 1], np.int16)})
    write_labels(source.labels, "a", {"leaf": np.arange(4, dtype=np.int16)})

    def compute_mean_f1(clustering):
        """Score `clustering` against the true labels, and return the mean F1 by method."""
        write_populations(source.populations, clustering)
        score_table = tmp_path / "scores.tsv"
        write_score_tables(truth, ["a"], [source], False, True, score_table, tmp_path / "scores_by_depth.tsv")
        scores = pd.read_csv(score_table, sep="\t").query("metric == 'mean_f1'")
        return scores.set_index("method").value.to_dict()

    model_f1 = pytest.approx((4 / 5 + 2 / 3) / 2, abs=1e-4)
    assert compute_mean_f1(CLUSTERING) == {"halx": model_f1}
    curated = apply_curation(CLUSTERING, NODES, {4: "T", 2: "T"})
    assert compute_mean_f1(curated) == {"halx": model_f1, CURATED_DEPTH: 1}


def test_a_named_cluster_inside_another_keeps_its_cells():
    curated = apply_curation(CLUSTERING, NODES, {6: "rest", 1: "Treg"})
    assert get_leaves_by_name(curated, CURATED_DEPTH) == {"Treg": (1,), "rest": (0, 2, 3)}


@pytest.mark.parametrize("seed", range(30))
def test_any_curation_partitions_the_leaves_and_has_unique_ids_and_names(seed):
    rng = np.random.default_rng(seed)
    names = {int(node): str(rng.choice(["a", "b", "auto2"])) for node in rng.choice(7, rng.integers(1, 6))}
    curated = apply_curation(CLUSTERING, NODES, names)
    for clusters in curated.depths.values():
        assert sorted(leaf for cluster in clusters for leaf in cluster.leaves) == [0, 1, 2, 3]
    assert len({cluster for _, cluster in curated.list_by_depth()}) == len(curated.list_distinct())
    all_clusters = {*curated.list_distinct(), *curated.branches}
    assert len({cluster.id for cluster in all_clusters}) == len(all_clusters)
    assert len({cluster.name for cluster in all_clusters}) == len(all_clusters)
    for depth, clusters in CLUSTERING.depths.items():
        assert [cluster.leaves for cluster in curated.depths[depth]] == [
            cluster.leaves for cluster in clusters
        ]


def test_cells_of_an_unresolved_gate_are_never_scored_as_ungated():
    gates = [
        Population(0, "T", (1, 2)),
        Population(1, "B", (3,), unresolved=("s2",)),
        Population(2, "Ratio", (), parent=0, unresolved=("s1", "s2", "s3")),
    ]
    populations, samples = Populations.from_single_depth(4, gates).select_resolved(["s1", "s2", "s3"])
    codes, names = populations.encode_terminal_populations()
    assert samples == ["s1", "s3"]
    assert [names.get(code) for code in codes[:4]] == [None, "T", "T", "B"]
