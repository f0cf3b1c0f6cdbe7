"""Simulated cells, and HAL-x estimators fitted to them."""

import numpy as np
import pytest

from halx import HalX


def generate_gaussians(cell_count, marker_count, population_count, seed=0, min_distance=8.0):
    """Return simulated cells of unit variance around centres at least `min_distance` apart, and labels from 1."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(population_count, marker_count))
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(population_count, 1)]
    centres *= min_distance / distances.min() if len(distances) else 0
    populations = rng.permutation(np.arange(cell_count) % population_count)
    cells = centres[populations] + rng.normal(size=(cell_count, marker_count))
    return cells.astype(np.float32), populations + 1


@pytest.fixture(scope="session")
def simulate_gaussians():
    """The function `generate_gaussians`."""
    return generate_gaussians


@pytest.fixture(scope="session")
def cells():
    """A (3000, 6) array of simulated cells from 5 populations."""
    return generate_gaussians(3000, 6, 5)[0]


@pytest.fixture(scope="session")
def true_labels():
    """The population of each row of `cells`."""
    return generate_gaussians(3000, 6, 5)[1]


@pytest.fixture(scope="session")
def fitted_estimator(cells):
    """A default `HalX`, fitted to `cells`."""
    return HalX().fit(cells)


@pytest.fixture(scope="session")
def estimators_by_classifier(cells):
    """A `HalX` for each classifier name, fitted to the first 800 `cells` because the ensembles are slow."""
    settings = {"bootstraps": 4, "neighbours": 2, "min_cells": 20}
    return {
        name: HalX(linkage={"classifier": name, **settings}).fit(cells[:800])
        for name in ("linear", "svm", "forest")
    }
