"""The two-dimensional embedding of a sample of cells."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.hal.canonical_form import find_deduplicated_rows, sort_columns_by_value
from halx.hal.density_sampling import compute_inverse_density_weights, sample_weighted_rows
from halx.hal.linear_classifier import compute_leaf_moments
from halx.hal.neighbours import find_nearest_neighbours, fit_patch_centroids
from halx.hal.scaling import clip_outliers
from halx.hal.settings import EmbeddingSettings
from halx.hal.umap_layout import compute_umap_layout
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.kmeans import find_nearest_centroids
from halx.numerics.threads import limit_blas_threads

MIN_GRAPH_CELLS = 8  # with fewer cells, the embedding is their first two principal components
MAX_METRIC_PATCHES = 64
METRIC_RIDGE = 4  # times the mean variance: only directions with several times that variance shrink much


class Embedding(NamedTuple):
    """The embedded cells, in random order. The field names are keys of the workflow's embedding.npz."""

    rows: IndexArray  # (embedded cells,): indices into the scaled cells
    coordinates: Float32Array  # (embedded cells, 2)


def compute_principal_components(cells: Float32Array, component_count: int) -> Float32Array:
    """Project `cells` (cells, markers) on `component_count` principal axes; columns beyond `markers` are 0."""
    centred = cells - cells.mean(axis=0)
    eigenvectors = np.linalg.eigh(centred.T @ centred).eigenvectors
    axes = eigenvectors[:, ::-1][:, :component_count]
    return np.pad(centred @ axes, ((0, 0), (0, component_count - axes.shape[1])))


def fit_metric(cells: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Return a (markers, markers) linear map that shrinks the directions of high within-patch variance.

    Overall brightness is one such direction. `cells` has shape (cells, markers).
    """
    patch_count = min(MAX_METRIC_PATCHES, len(cells) // 50 + 1)
    centroids = fit_patch_centroids(cells, patch_count, rng)
    _, patch_labels = np.unique(find_nearest_centroids(cells, centroids), return_inverse=True)
    _, _, within_covariance = compute_leaf_moments(cells, patch_labels.astype(np.int32))
    variances, axes = np.linalg.eigh(within_covariance)
    return (axes / np.sqrt(variances + METRIC_RIDGE * variances.mean())).astype(np.float32)


def _run_umap(
    cells: Float32Array, initial_layout: Float32Array, settings: EmbeddingSettings, rng: np.random.Generator
) -> Float32Array:
    """Return the (cells, 2) layout of the built-in UMAP."""
    neighbour_count = min(settings.neighbours, len(cells) - 1)
    neighbours, distances = find_nearest_neighbours(cells, neighbour_count, rng)
    return compute_umap_layout(neighbours, distances, initial_layout, settings.epochs, rng)


def _run_umap_learn(
    cells: Float32Array, initial_layout: Float32Array, settings: EmbeddingSettings, rng: np.random.Generator
) -> Float32Array:
    """Return the (cells, 2) layout of the umap-learn package."""
    with warnings.catch_warnings(action="ignore"):  # it warns about TensorFlow and an unused search index
        from umap import UMAP

        neighbour_count = min(settings.neighbours, len(cells) - 1)
        neighbours, distances = find_nearest_neighbours(cells, neighbour_count, rng)
        return UMAP(
            n_neighbors=neighbour_count,
            min_dist=0,
            n_epochs=settings.epochs,
            init=initial_layout,
            precomputed_knn=(neighbours, distances),
            force_approximation_algorithm=True,
            compatibility_layout=False,
            random_state=int(rng.integers(2**31)),
        ).fit_transform(cells)


def _run_tsne(
    cells: Float32Array, initial_layout: Float32Array, settings: EmbeddingSettings, rng: np.random.Generator
) -> Float64Array:
    """Return the (cells, 2) layout of openTSNE."""
    from openTSNE import TSNE
    from openTSNE.affinity import PerplexityBasedNN
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    neighbour_count = min(3 * settings.perplexity, len(cells) - 1)
    neighbours, distances = find_nearest_neighbours(cells, neighbour_count + 1, rng)
    knn_index = PrecomputedNeighbors(neighbours[:, 1:].astype(np.int64), distances[:, 1:].astype(np.float64))
    affinities = PerplexityBasedNN(perplexity=neighbour_count / 3, knn_index=knn_index)
    # One thread, because openTSNE's sums depend on the thread count.
    tsne = TSNE(n_jobs=1, random_state=int(rng.integers(2**31)))
    layout = tsne.fit(affinities=affinities, initialization=1e-4 * initial_layout.astype(np.float64))
    return np.asarray(layout)


type LayoutFunction = Callable[[Float32Array, Float32Array, EmbeddingSettings, np.random.Generator], NDArray]

LAYOUT_FUNCTIONS: dict[str, LayoutFunction] = {
    "umap": _run_umap,
    "umap-learn": _run_umap_learn,
    "tsne": _run_tsne,
}


def _select_rows(cells: Float32Array, settings: EmbeddingSettings, rng: np.random.Generator) -> IndexArray:
    """Return up to `settings.cells` row indices of `cells`, in random order."""
    if settings.favour_rare and len(cells) > settings.cells:
        return sample_weighted_rows(compute_inverse_density_weights(cells, rng), settings.cells, rng)
    return rng.permutation(len(cells))[: settings.cells]


@limit_blas_threads
def compute_embedding(scaled_cells: Float32Array, settings: EmbeddingSettings, seed: int) -> Embedding:
    """Embed up to `settings.cells` of `scaled_cells` (cells, markers) in two dimensions."""
    rng = np.random.default_rng([seed, 0])
    cells, _ = sort_columns_by_value(clip_outliers(scaled_cells))
    deduplicated_rows = find_deduplicated_rows(cells)
    cells = cells[deduplicated_rows]
    selected_indices = _select_rows(cells, settings, rng)
    cells = cells[selected_indices]
    rows = np.arange(len(scaled_cells))[deduplicated_rows][selected_indices]

    if settings.pca_components is not None:
        cells = compute_principal_components(cells, min(settings.pca_components, cells.shape[1]))
    if len(cells) < MIN_GRAPH_CELLS or (cells == cells[0]).all():
        return Embedding(rows, compute_principal_components(cells, 2))
    if settings.learn_metric:
        cells = cells @ fit_metric(cells, rng)

    components = compute_principal_components(cells, 2)
    jitter = rng.normal(0, 1e-3, components.shape).astype(np.float32)
    initial_layout = components / components.std() + jitter
    layout = LAYOUT_FUNCTIONS[settings.method](cells, initial_layout, settings, rng)
    return Embedding(rows, layout.astype(np.float32))
