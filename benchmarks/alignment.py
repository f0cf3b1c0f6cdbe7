"""How far each manual population of `two_sites` has the same clusters on both instruments, beside cytonormpy.

HALX_DATA is the directory of the data sets. cytonormpy runs under HALX_CYTONORM_PYTHON, if that is set.
"""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from halx import HalX
from halx.cohort.label_names import read_label_names
from halx.cohort.sample_sheet import read_samples
from halx.preprocessing.alignment.fit import fit_alignment
from tests.support.datasets import get_dataset_directory, load_samples

SEEDS = range(10, 15)
CYTONORM_PROGRAM = """
import sys, time, anndata, cytonormpy as cn, numpy as np, pandas as pd
archive = np.load(sys.argv[1])
cells, batch = archive["cells"], archive["batch"]
obs = pd.DataFrame({"batch": np.tile(batch, 2), "reference": np.repeat(["ref", "other"], len(cells))})
obs["file_name"] = obs.reference + obs.batch.astype(str)
data = anndata.AnnData(obs=obs, layers={"compensated": np.vstack([cells, cells])})
data.var_names = [f"CD{index}" for index in range(cells.shape[1])]
start = time.perf_counter()
model = cn.CytoNorm()
model.add_clusterer(cn.FlowSOM(n_clusters=10, seed=int(sys.argv[2])))
model.run_anndata_setup(data, channels="all")
model.run_clustering(test_cluster_cv=False)
model.calculate_quantiles()
model.calculate_splines()
model.normalize_data(n_jobs=2)
np.savez(sys.argv[1], cells=data.layers["cyto_normalized"][len(cells) :], seconds=time.perf_counter() - start)
"""


def skip_alignment(cells: pd.DataFrame, batch_codes: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return `cells` unchanged and zero seconds, as the baseline."""
    return cells.to_numpy(), 0.0


def align_with_halx(cells: pd.DataFrame, batch_codes: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return `cells` aligned by halx between `batch_codes`, one per cell, and the seconds that this took."""
    start = time.perf_counter()
    markers = list(cells)
    aligned_cells = cells.to_numpy(np.float32, copy=True)
    cells_by_batch = {str(code): aligned_cells[batch_codes == code] for code in np.unique(batch_codes)}
    alignment = fit_alignment(cells_by_batch, markers, markers, seed)
    for batch, batch_cells in cells_by_batch.items():
        aligned_cells[batch_codes == int(batch)] = alignment.align_cells(batch_cells, batch, markers)
    return aligned_cells, time.perf_counter() - start


def align_with_cytonorm(cells: pd.DataFrame, batch_codes: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return `cells` aligned by cytonormpy between `batch_codes`, one per cell, and the seconds that this took."""
    python = os.environ["HALX_CYTONORM_PYTHON"]
    with TemporaryDirectory() as directory:
        path = Path(directory, "cells.npz")
        np.savez(path, cells=cells.to_numpy(), batch=batch_codes)
        subprocess.run([python, "-Wignore", "-c", CYTONORM_PROGRAM, path, str(seed)], check=True)
        result = np.load(path)
        return result["cells"], float(result["seconds"])


def compute_batch_overlap(clusters: np.ndarray, batch_codes: np.ndarray) -> float:
    """Return the overlap, from 0 to 1, of the batches' distributions over `clusters`. Both have a value per cell."""
    return pd.crosstab(clusters, batch_codes, normalize="columns").min(axis=1).sum()


def main() -> None:
    """Print each method's time and each population's overlap, as the mean and minimum over seeds."""
    directory = get_dataset_directory("two_sites")
    samples = load_samples(directory)
    population_names = read_label_names(directory / "populations.tsv")
    cell_tables, label_arrays = zip(*samples.values(), strict=True)
    cells = pd.concat(cell_tables)
    labels = np.concatenate(label_arrays).astype(str)
    sites = pd.Series([sample.columns["batch"] for sample in read_samples(directory / "samples.tsv")])
    site_codes, _ = pd.factorize(sites)
    batch_codes = np.repeat(site_codes, [len(table) for table in cell_tables])

    methods = {"not aligned": skip_alignment, "halx": align_with_halx}
    if "HALX_CYTONORM_PYTHON" in os.environ:
        methods["cytonormpy"] = align_with_cytonorm
    rows = []
    for method, align_cells in methods.items():
        for seed in SEEDS:
            aligned_cells, seconds = align_cells(cells, batch_codes, seed)
            clusters = HalX(random_state=seed).fit(aligned_cells).labels_
            row = {"method": method, "seconds": seconds}
            for label, population in population_names.items():
                is_member = labels == label
                row[population] = compute_batch_overlap(clusters[is_member], batch_codes[is_member])
            rows.append(row)
    print(pd.DataFrame(rows).groupby("method", sort=False).agg(["mean", "min"]).round(3).to_string())


if __name__ == "__main__":
    main()
