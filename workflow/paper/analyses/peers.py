"""Other tools' clusterings of transformed cells, each at its own defaults and on one thread.

They are in envs/peers.yaml and envs/original.txt. Beside them, this module needs NumPy alone.
"""

import collections.abc
import traceback
from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.float32]  # shape (cells, markers)
Labels = NDArray[np.int64]  # shape (cells,)

CHUNK_SIZE = 100_000


def cluster_with_flowsom(
    cells: Cells, seed: int, metaclusters: int = 20, fit_cells: int | None = None
) -> Labels:
    """Assign `cells` to one of `metaclusters` FlowSOM metaclusters.

    With `fit_cells`, the map is trained on a subsample of that size, which is FlowSOM's fastest use.
    """
    from flowsom.models import FlowSOMEstimator

    model = FlowSOMEstimator(n_clusters=metaclusters, seed=seed)
    if fit_cells is None or fit_cells >= len(cells):
        return np.asarray(model.fit_predict(cells))
    model.fit(_subsample_cells(cells, fit_cells, seed))
    # In chunks, since FlowSOM holds every cell's distance to every node of its map.
    return np.concatenate(
        [model.predict(cells[start : start + CHUNK_SIZE]) for start in range(0, len(cells), CHUNK_SIZE)]
    )


def cluster_with_phenograph(cells: Cells, seed: int) -> Labels:
    """Cluster `cells` with PhenoGraph. Leiden replaces the default Louvain, which accepts no `seed`."""
    from phenograph import cluster

    return np.asarray(cluster(cells, clustering_algo="leiden", k=30, n_jobs=1, seed=seed)[0])


def cluster_with_parc(cells: Cells, seed: int) -> Labels:
    """Return PARC's cluster label for each of `cells`."""
    from parc import PARC

    model = PARC(cells, random_seed=seed, num_threads=1)
    model.run_PARC()
    return np.asarray(model.labels)


def cluster_with_hdbscan(cells: Cells, seed: int, fit_cells: int | None = None) -> Labels:
    """Cluster `cells` with HDBSCAN, trained on a subsample of size `fit_cells` if that is set.

    Noise is labelled -1, and so is scored as one more cluster.
    """
    from hdbscan import HDBSCAN, approximate_predict

    model = HDBSCAN(core_dist_n_jobs=1, prediction_data=fit_cells is not None)
    if fit_cells is None:
        return np.asarray(model.fit_predict(cells))
    return np.asarray(approximate_predict(model.fit(_subsample_cells(cells, fit_cells, seed)), cells)[0])


def cluster_with_original_hal(cells: Cells, seed: int, cv_score: float) -> Labels:
    """Cluster `cells` at `cv_score` with the HAL-x authors' package and the paper's forests.

    The result is empty if the package crashes.
    """
    vars(collections)["MutableMapping"] = collections.abc.MutableMapping  # where Python 3.9 had it
    from hal import HAL

    with TemporaryDirectory() as directory, chdir(directory):
        try:
            model = HAL(clf_type="rf", n_cluster_init=50, seed=seed, n_job=1).fit(cells.astype(float))
        except TypeError:  # its graph can lose a cluster's last edge before all are merged
            traceback.print_exc()
            return np.empty(0, np.int64)
        return np.asarray(model.predict(cells.astype(float), cv=cv_score))


def _subsample_cells(cells: Cells, size: int, seed: int) -> Cells:
    """Return `size` random rows of `cells`, without replacement."""
    return cells[np.random.default_rng(seed).choice(len(cells), size, replace=False)]


PEERS: dict[str, Callable[..., Labels]] = {
    "FlowSOM": cluster_with_flowsom,
    "PhenoGraph": cluster_with_phenograph,
    "PARC": cluster_with_parc,
    "HDBSCAN": cluster_with_hdbscan,
}
