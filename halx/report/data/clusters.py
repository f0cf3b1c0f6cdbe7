"""The data of the report's linked panels: the tree, its cuts, the embedded cells and the clusters' quantiles."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from halx.hal.tree import MergeTree
from halx.plotting.colours import assign_population_colours
from halx.plotting.data.dendrogram import find_undivided_nodes, sort_by_tree_order
from halx.plotting.data.embedding_sample import EmbeddingSample, find_leaf_anchors, scale_to_unit_square
from halx.populations.curation import CURATED_DEPTH
from halx.populations.depths import ClusterNaming
from halx.populations.model import Population, Populations
from halx.report.data.encoding import JsonObject, encode_base64, encode_numbers

MAX_COORDINATE = 2**16 - 1  # the embedding is stored as unsigned 16-bit integers


class SliderStop(TypedDict):
    """A position of the depth slider: its label, and the tree's nodes that are the clusters there."""

    depth: str
    nodes: list[int]


class ClusterData(TypedDict):
    """The keys of the page's JSON that describe HAL-x's clusters."""

    markers: Sequence[str]
    markerOrder: Sequence[int]
    limits: list[list[float]]  # of the markers' colour scales
    thresholds: list[float | None]  # between each marker's negative and positive cells
    tree: JsonObject
    clusters: dict[int, JsonObject]  # by id
    depths: list[JsonObject]
    stops: list[SliderStop]
    cells: JsonObject  # the embedded cells, as Base64 arrays


class CurationData(TypedDict):
    """The state from which the page's curation starts."""

    model: str  # the model's id
    names: Sequence[tuple[int, str]]  # the user's names, by node
    automatic: dict[int, str]  # the automatic names of the nodes that the user has renamed
    main: list[int]  # the clusters of the main depth before curation


def build_cluster_data(
    tree: MergeTree, node_names: Sequence[str], clustering: Populations, embedding: EmbeddingSample
) -> ClusterData:
    """Return the page's data for the `tree`, for the depths of `clustering` and for the cells of `embedding`.

    `node_names` has a name for each node. Curation in `clustering` may rename a node, or add clusters that are
    not nodes.
    """
    clusters = {
        node: Population(node, node_names[node], tuple(leaves)) for node, leaves in enumerate(tree.leaves)
    }
    clusters |= {cluster.id: cluster for cluster in clustering.list_distinct()}
    colours = assign_population_colours(clustering)
    cluster_entries = {
        cluster_id: {
            "id": cluster_id,
            "name": clusters[cluster_id].name,
            "leaves": clusters[cluster_id].leaves,
            "colour": colours[cluster_id],
            "quantiles": encode_numbers(quantiles),
        }
        for cluster_id, quantiles in zip(embedding.clusters, embedding.quantiles, strict=True)
    }
    depth_entries = [
        {
            "depth": depth,
            "main": depth == clustering.main,
            "clusters": [cluster.id for cluster in sort_by_tree_order(depth_clusters, tree)],
            "branches": find_undivided_nodes(tree, [depth_clusters]),
        }
        for depth, depth_clusters in clustering.depths.items()
    ]
    return ClusterData(
        markers=embedding.markers,
        markerOrder=embedding.compute_marker_order(tree.leaves[-1]),
        limits=encode_numbers(embedding.limits),
        thresholds=encode_numbers(embedding.thresholds),
        tree={"children": tree.children.tolist(), "score": encode_numbers(tree.score, 5)},
        clusters=cluster_entries,
        depths=depth_entries,
        stops=_list_slider_stops(tree, clustering),
        cells=_encode_embedded_cells(embedding, tree.n_leaves),
    )


def _encode_embedded_cells(embedding: EmbeddingSample, leaf_count: int) -> JsonObject:
    """Return the cells of `embedding` as Base64 arrays, and a label position for each of `leaf_count` leaves."""
    points = scale_to_unit_square(embedding.coordinates)
    return {
        "x": encode_base64(np.round(points[:, 0] * MAX_COORDINATE), "<u2"),
        "y": encode_base64(np.round(points[:, 1] * MAX_COORDINATE), "<u2"),
        "leaf": encode_base64(embedding.leaf, "<u2"),
        "sample": encode_base64(embedding.sample, "<u4"),
        "brightness": encode_base64(embedding.brightness, "u1"),
        "anchors": encode_numbers(find_leaf_anchors(points, embedding.leaf, leaf_count)),
    }


def build_curation_data(clustering: Populations, naming: ClusterNaming) -> CurationData:
    """Return the user's names in `naming`, and the uncurated state of `clustering` to which the page applies them."""
    curated_names = {name for _, name in naming.curated}
    renamed_nodes = [node.id for node in clustering.branches if node.name in curated_names]
    main_clusters = clustering.depths[clustering.automatic or clustering.main]
    return CurationData(
        model=naming.model,
        names=naming.curated,
        automatic={node: naming.names[node] for node in renamed_nodes},
        main=[cluster.id for cluster in main_clusters],
    )


def _list_slider_stops(tree: MergeTree, clustering: Populations) -> list[SliderStop]:
    """Return a stop for each cut of `tree`, from the root to the leaves, labelled with a reported depth if any."""
    depth_by_cluster_count = {
        tree.count_clusters(float(depth)): depth
        for depth in [*clustering.depths, clustering.main]
        if depth != CURATED_DEPTH
    }
    stops = []
    nodes = [len(tree.leaves) - 1]
    for cluster_count in range(1, tree.n_leaves + 1):
        if cluster_count > 1:
            split_index = nodes.index(max(nodes))  # nodes are numbered in order of their scores
            children = tree.children[nodes[split_index]].tolist()
            nodes = [*nodes[:split_index], *children, *nodes[split_index + 1 :]]
        depth = depth_by_cluster_count.get(cluster_count) or str(tree.find_cv_score(cluster_count))
        stops.append(SliderStop(depth=depth, nodes=nodes))
    return stops
