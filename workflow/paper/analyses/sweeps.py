"""Parameter sweeps of HAL-x over its downsample size, scaling, embedding and classifier."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

from halx.hal.estimator import HalX
from halx.io.archive import read_archive
from halx.io.tables import write_table
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1

# Each variant changes one setting from the defaults.
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "per-marker scale": {"scaling": "per_marker"},
    "t-SNE": {"embedding": {"method": "tsne"}},
    "SVM": {"linkage": {"classifier": "svm"}},
    "forest": {"linkage": {"classifier": "forest"}},
}
WARM_UP_CELLS = 200


def _iter_data_sets(matrices: Mapping[str, Path]) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield the title, cells and manual labels of each archive in `matrices`, after a warm-up fit."""
    for title, path in matrices.items():
        metadata, arrays = read_archive(path)
        cells, manual_labels = (arrays[f"{metadata['samples'][0]}/{kind}"] for kind in ("cells", "manual"))
        stride = max(1, len(cells) // WARM_UP_CELLS)
        HalX().fit(cells[::stride])  # loading kernels is not part of a fit's time
        yield title, cells, manual_labels


def _fit_each_seed(
    cells: NDArray, manual_labels: NDArray, seeds: Sequence[int], **settings: Any
) -> pd.DataFrame:
    """Fit `cells` with `settings`, and return a row of scores for each of `seeds`.

    The column `stability` is the mean adjusted Rand index with the other seeds' clusters.
    """
    labels = []
    seconds = []
    for seed in seeds:
        start_time = time.process_time()
        labels.append(HalX(random_state=seed, **settings).fit(cells).labels_)
        seconds.append(time.process_time() - start_time)
    agreement = np.zeros(len(seeds))
    for first, second in combinations(range(len(seeds)), 2):
        agreement[[first, second]] += adjusted_rand_score(labels[first], labels[second])
    return pd.DataFrame(
        {
            "seed": seeds,
            "downsample": min(settings["downsample"], len(cells)),
            "clusters": [len(np.unique(seed_labels)) for seed_labels in labels],
            "mean_f1": [
                compute_mean_f1(build_contingency_table(manual_labels, seed_labels)) for seed_labels in labels
            ],
            "stability": agreement / (len(seeds) - 1),
            "cpu_seconds": seconds,
        }
    )


def sweep_downsample_sizes(
    output_path: Path, matrices: Mapping[str, Path], seeds: Sequence[int], sizes: Sequence[int]
) -> None:
    """Fit each data set in `matrices` at each of `sizes` and `seeds`, and write the scores to `output_path`."""
    tables = [
        _fit_each_seed(cells, manual_labels, seeds, downsample=size).assign(data=title)
        for title, cells, manual_labels in _iter_data_sets(matrices)
        # A size that is nearly the whole set stands for the whole set, which is then fitted once.
        for size in sorted({size if size < 0.9 * len(cells) else len(cells) for size in sizes})
    ]
    write_table(output_path, pd.concat(tables))


def sweep_variants(
    output_path: Path, matrices: Mapping[str, Path], seeds: Sequence[int], downsample_size: int
) -> None:
    """Fit each data set in `matrices` with each of `VARIANTS` and `seeds`, and write the scores to `output_path`."""
    tables = [
        _fit_each_seed(cells, manual_labels, seeds, downsample=downsample_size, **settings).assign(
            data=title, variant=name
        )
        for title, cells, manual_labels in _iter_data_sets(matrices)
        for name, settings in VARIANTS.items()
    ]
    write_table(output_path, pd.concat(tables))
