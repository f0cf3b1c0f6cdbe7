"""cytometree's speed: against scikit-learn's mixtures, and per cell as the cell count grows."""

from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.markdown_tables import print_table
from benchmarks.timing import time_function
from halx import Cytometree
from halx.cytometree.growth import Split, grow_tree
from halx.cytometree.mixture import Mixture
from halx.numerics.arrays import IndexArray
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure
from tests.support.datasets import get_dataset_directory, load_samples
from workflow.paper.analyses.gaussian_mixture import simulate_gaussian_cells

METHODS = ("paper", "valley")
MIN_AIC_GAIN = 0.1  # per cell: the paper's threshold on D


def fit_scikit_learn_mixture(values: np.ndarray) -> Mixture:
    """Fit two normals of equal variance to `values`, cells × 1, with `GaussianMixture` at its default tolerance."""
    model = GaussianMixture(2, covariance_type="tied", random_state=0).fit(values)
    aic_gain = 2 * model.lower_bound_ + np.log(2 * np.pi * values.var()) + 1 - 4 / len(values)
    means = model.means_.ravel()
    order = means.argsort()
    return Mixture(model.weights_[order], means[order], model.covariances_.item(), aic_gain)


def compute_scikit_learn_leaves(cells: np.ndarray) -> np.ndarray:
    """Return the leaf of each of `cells` in the paper's tree, grown with scikit-learn's mixtures."""

    def find_splits(
        rows: IndexArray, used_markers: tuple[int, ...], forced_marker: int | None
    ) -> list[Split]:
        """Return the splits of `rows` on markers outside `used_markers`, by descending AIC gain."""
        splits = []
        for marker in set(range(cells.shape[1])).difference(used_markers):
            values = cells[rows, marker, None].astype(float)
            if values.var() == 0:
                continue
            mixture = fit_scikit_learn_mixture(values)
            if mixture.aic_gain >= MIN_AIC_GAIN:
                splits.append(Split(marker, mixture.compute_threshold(), mixture))
        return sorted(splits, key=lambda split: -split.mixture.aic_gain)

    return grow_tree(cells, find_splits, 5, None).predict_leaves(cells)


def time_methods(cells: np.ndarray, repeat_count: int = 3) -> list[float]:
    """Return, for each of `METHODS`, the median seconds of `repeat_count` fits to `cells`."""
    return [time_function(partial(Cytometree(method).fit, cells), repeat_count) for method in METHODS]


def compare_with_scikit_learn(cells: np.ndarray) -> list[float]:
    """Return scikit-learn's seconds on `cells`, each method's seconds and speed-up, and the trees' F-measure."""
    peer_labels = compute_scikit_learn_leaves(cells) + 1
    f_measure = compute_f_measure(
        build_contingency_table(peer_labels, Cytometree("paper").fit(cells).labels_)
    )
    peer_seconds = time_function(partial(compute_scikit_learn_leaves, cells))
    row = [peer_seconds]
    for seconds in time_methods(cells, repeat_count=15):
        row += [seconds, round(peer_seconds / seconds)]
    return [*row, f_measure]


def print_scaling(sample_cells: np.ndarray) -> None:
    """Print each method's nanoseconds per cell, on `sample_cells` resampled with noise to three sizes."""
    rng = np.random.default_rng(0)
    rows = []
    for cell_count in (10**5, 10**6, 10**7):
        cells = sample_cells[rng.integers(len(sample_cells), size=cell_count)]
        cells += 30 * rng.standard_normal(cells.shape, np.float32)
        nanoseconds = [round(1e9 * seconds / cell_count) for seconds in time_methods(cells)]
        rows.append((f"{cell_count:,}", *nanoseconds))
    print_table("Nanoseconds per cell, on W2_4 resampled with noise", ("cells", *METHODS), rows)


def main() -> None:
    """Print the times on HIPC samples, on resampled cells and on simulated Gaussians."""
    samples = load_samples(get_dataset_directory("hipc"))
    cells_by_sample = {name: np.ascontiguousarray(samples[name][0]) for name in ("W2_4", "FTV_1", "D54_1")}
    header = ("sample", "cells", "scikit-learn, s", "paper, s", "times faster", "valley, s", "times faster")
    print_table(
        "One HIPC sample",
        (*header, "F-measure between the paper's trees"),
        [(name, len(cells), *compare_with_scikit_learn(cells)) for name, cells in cells_by_sample.items()],
    )
    print_scaling(cells_by_sample["W2_4"])
    rows = []
    for cell_count, marker_count in ((900, 38), (10**6, 8), (10**6, 60)):
        cells, _ = simulate_gaussian_cells(cell_count, 0, marker_count, 20)
        rows.append((f"{cell_count:,} × {marker_count}", *time_methods(cells)))
    print_table("Seconds on 20 simulated Gaussians", ("cells", *METHODS), rows)


if __name__ == "__main__":
    main()
