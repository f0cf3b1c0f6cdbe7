"""The neighbour search and the embeddings, against scikit-learn."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from halx.hal.embedding import compute_embedding, compute_principal_components
from halx.hal.neighbours import find_nearest_neighbours
from halx.hal.settings import EmbeddingSettings
from halx.hal.umap_layout import compute_edge_weights


@pytest.mark.parametrize(("cell_count", "min_recall"), [(9, 1), (1500, 0.999), (12_000, 0.8)])
def test_neighbours_match_an_exhaustive_search(simulate_gaussians, cell_count, min_recall):
    cells, _ = simulate_gaussians(cell_count, 10, 3, min_distance=3)
    neighbours, distances = find_nearest_neighbours(cells, 8, np.random.default_rng(0))
    exact_neighbours = (
        NearestNeighbors(n_neighbors=8).fit(cells).kneighbors(cells[:500], return_distance=False)
    )
    recall = (neighbours[:500, :, None] == exact_neighbours[:, None]).any(axis=2).mean()
    assert recall >= min_recall
    np.testing.assert_allclose(
        distances, np.linalg.norm(cells[neighbours] - cells[:, None], axis=2), atol=0.01
    )


def test_edge_weights_of_each_cell_sum_to_log2_k(cells):
    _, distances = find_nearest_neighbours(cells, 16, np.random.default_rng(0))
    weights = compute_edge_weights(distances)
    np.testing.assert_allclose(weights.sum(axis=1), 4, rtol=0.01)
    assert (weights[:, 0] == 1).all()


def test_principal_components_match_scikit_learn_up_to_sign(cells):
    expected = PCA(3).fit_transform(cells)
    np.testing.assert_allclose(abs(compute_principal_components(cells, 3)), abs(expected), atol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"method": "tsne"}, {"method": "umap-learn"}, {"pca_components": 4}], ids=str
)
def test_each_embedding_preserves_populations_and_neighbourhoods(cells, true_labels, options):
    rows, coordinates = compute_embedding(cells, EmbeddingSettings(cells=400, **options), seed=0)
    assert coordinates.shape == (400, 2)
    assert len(set(rows)) == 400
    classifier = KNeighborsClassifier().fit(coordinates[:200], true_labels[rows[:200]])
    assert classifier.score(coordinates[200:], true_labels[rows[200:]]) > 0.98
    assert trustworthiness(cells[rows], coordinates) > 0.95


def test_favour_rare_embeds_most_cells_of_a_rare_population(simulate_gaussians):
    def compute_embedded_fraction(favour_rare, seed):
        """Return the fraction of a simulated 15-cell population that is embedded."""
        cells, _ = simulate_gaussians(40_000, 12, 4, seed)
        cells[:15, 0] += 12
        settings = EmbeddingSettings(cells=2000, epochs=20, favour_rare=favour_rare)
        return (compute_embedding(cells, settings, seed).rows < 15).sum() / 15

    assert np.mean([compute_embedded_fraction(True, seed) for seed in range(5)]) > 0.75
    assert np.mean([compute_embedded_fraction(False, seed) for seed in range(5)]) < 0.2  # 5% in expectation
