"""The linkage stage: from scaled cells and their embedding to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from halx.hal.bagging import NodeClassifiers
from halx.hal.canonical_form import find_deduplicated_rows, sort_columns_by_value
from halx.hal.density_clustering import find_pure_clusters
from halx.hal.depth import match_cluster_count, select_default_cut
from halx.hal.embedding import Embedding
from halx.hal.linear_classifier import LinearLeafClassifier, assign_leaves
from halx.hal.linkage import BINARY_CLASSIFIERS, MIN_SEPARATION, STANDARD_NORMAL, Linkage, build_tree
from halx.hal.model import HalModel
from halx.hal.neighbours import split_rows_by_group
from halx.hal.outliers import LeafExtents
from halx.hal.scaling import Scaling, clip_outliers
from halx.hal.settings import LinkageSettings
from halx.hal.tree import MergeTree
from halx.numerics.arrays import Float32Array, IndexArray, Int32Array
from halx.numerics.threads import limit_blas_threads

REFINEMENT_ITERATIONS = 3


def find_leaves(
    cells: Float32Array, embedding: Embedding, settings: LinkageSettings
) -> tuple[LinearLeafClassifier, Int32Array]:
    """Return a linear classifier of the leaves, and the leaf of each of `cells` (cells, markers).

    The leaves start as the pure clusters of `embedding`. A cell that linkage must not train on has leaf −1.
    """
    pure_labels = find_pure_clusters(embedding.coordinates, settings.min_cells)
    is_pure = pure_labels >= 0
    pure_rows = embedding.rows[is_pure]
    classifier = LinearLeafClassifier.fit(cells[pure_rows], pure_labels[is_pure])
    leaf_labels = np.full(len(cells), -1, dtype=np.int32)
    if not settings.refine:
        leaf_labels[pure_rows] = pure_labels[is_pure]
        return classifier, leaf_labels

    deduplicated_rows = find_deduplicated_rows(cells)
    cells = cells[deduplicated_rows]
    classifier, refined_labels = assign_leaves(classifier, cells, settings.min_cells)
    for _ in range(REFINEMENT_ITERATIONS):
        classifier = LinearLeafClassifier.fit(cells, refined_labels)
        classifier, refined_labels = assign_leaves(classifier, cells, settings.min_cells)
    leaf_labels[deduplicated_rows] = refined_labels
    return classifier, leaf_labels


def link_leaves(
    cells: Float32Array, leaf_rows: Sequence[IndexArray], settings: LinkageSettings, rng: np.random.Generator
) -> tuple[MergeTree, int]:
    """Return the merge tree of the leaves, and its default cluster count.

    `leaf_rows` has each leaf's row indices into `cells` (cells, markers). A weighted linkage with an ensemble
    classifier takes the cluster count that best matches the linear classifier's default cut.
    """
    if not settings.weighted:
        tree = build_tree(Linkage(cells, leaf_rows, settings, rng).compute_merges())
        return tree, tree.count_clusters(STANDARD_NORMAL.cdf(MIN_SEPARATION))

    linear_settings = replace(settings, classifier="linear")
    linear_linkage = Linkage(cells, leaf_rows, linear_settings, rng)
    merges, cluster_count = select_default_cut(linear_linkage, linear_linkage.compute_merges())
    linear_tree = build_tree(merges)
    if settings == linear_settings:
        return linear_tree, cluster_count

    reference_clusters = linear_tree.cut_at_score(linear_tree.find_cv_score(cluster_count))
    tree = build_tree(Linkage(cells, leaf_rows, settings, rng).compute_merges())
    leaf_sizes = np.array([len(rows) for rows in leaf_rows])
    return tree, match_cluster_count(tree, reference_clusters, leaf_sizes)


@limit_blas_threads
def train_model(
    scaled_cells: Float32Array,
    embedding: Embedding,
    scaling: Scaling,
    markers: Sequence[str],
    settings: LinkageSettings,
    seed: int,
) -> HalModel:
    """Find the leaves in `embedding`, link them into a tree, select a depth and fit the classifiers.

    `scaled_cells` has shape (cells, markers), and is the output of `scaling`, which the model stores.
    """
    rng = np.random.default_rng([seed, 1])
    clipped_cells = clip_outliers(scaled_cells)
    canonical_cells, column_order = sort_columns_by_value(clipped_cells)
    leaf_classifier, leaf_labels = find_leaves(canonical_cells, embedding, settings)
    leaf_rows = split_rows_by_group(leaf_labels, len(leaf_classifier.bias))
    tree, cluster_count = link_leaves(canonical_cells, leaf_rows, settings, rng)

    classifier: LinearLeafClassifier | NodeClassifiers
    if settings.classifier in BINARY_CLASSIFIERS:
        classifier_type = BINARY_CLASSIFIERS[settings.classifier]
        classifier = NodeClassifiers.fit(classifier_type, clipped_cells, leaf_rows, tree, settings, rng)
    else:
        weights = leaf_classifier.weights.take(np.argsort(column_order), axis=1)
        classifier = LinearLeafClassifier(weights, leaf_classifier.bias)

    if not settings.refine:
        # A leaf's extent must cover all the cells that the classifier assigns to it, not only its pure core.
        sampled_rows = rng.permutation(len(clipped_cells))[: len(embedding.rows)]
        pure_labels = leaf_labels[sampled_rows]
        predicted_labels = classifier.predict_leaves(clipped_cells[sampled_rows])
        leaf_labels[sampled_rows] = np.where(pure_labels < 0, predicted_labels, pure_labels)
    extents = LeafExtents.fit(clipped_cells, split_rows_by_group(leaf_labels, tree.n_leaves))
    cv_score = tree.find_cv_score(cluster_count)
    return HalModel(list(markers), scaling, tree, classifier, extents, cv_score, seed)
