"""Known differences are detected, and alignment removes batch effects without removing those differences.

python -m benchmarks.findings_power [DIRECTORY]   # DIRECTORY keeps the workflow's results between runs
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown_tables import print_records
from benchmarks.public_cohorts import build_public_config
from benchmarks.workflow_runs import build_result_tables, open_work_directory
from halx.cohort.sample_sheet import read_samples
from halx.cohort.simulated_populations import PLANTED_POPULATION, PLANTED_SHIFT, POPULATIONS
from halx.io.fcs_events import read_fcs
from halx.io.tables import read_result
from halx.populations.store import read_leaves, read_populations
from tests.support.configs import DEFAULT_ANALYSIS

SIMULATION_SEEDS = range(3)
KRIEG_SEEDS = range(5)


def read_cluster_rows(results_directory: Path, table: str) -> pd.DataFrame:
    """Return the rows for HAL-x's clusters in the result table named `table`."""
    return read_result(results_directory / "tables" / f"{table}.tsv").query("method == 'halx'")


def read_automatic_depth(results_directory: Path) -> float:
    """Return the `cv_score` of HAL-x's automatic depth in `results_directory`."""
    return float(read_populations(results_directory / "work/halx/populations.json").main)


def run_variant(
    directory: Path, base_name: str, config: dict[str, Any], seed: int, is_aligned: bool, *tables: str
) -> Path:
    """Build `tables` for `config` with `seed`, and with alignment if `is_aligned`; return the results directory."""
    name = f"{base_name}{seed}"
    config = config | {"seed": seed}
    if is_aligned:
        name += "-aligned"
        config["alignment"] = {"references": ["all"]}
    return build_result_tables(directory, name, config, *tables)


def measure_b_cells(directory: Path) -> list[dict[str, object]]:
    """Return the AUC rows of the B cells in `bcrxl`: tested clusters at the automatic depth, CD20+ and HLA-DR+."""
    results_directory = build_result_tables(
        directory, "bcrxl", build_public_config("bcrxl"), "auc", "medians"
    )
    sample_medians = read_result(results_directory / "tables/medians.tsv")
    medians = sample_medians.groupby("cluster")[["CD20", "HLA-DR"]].median()
    auc_table = read_cluster_rows(results_directory, "auc").join(medians, on="cluster")
    is_automatic_depth = auc_table.cv_score == read_automatic_depth(results_directory)
    is_b_cell = (auc_table.CD20 > 2) & (auc_table["HLA-DR"] > 2)
    b_cell_rows = auc_table[is_automatic_depth & is_b_cell].dropna(subset="auc")
    return b_cell_rows[["name", "auc", "ci_low", "cell_auc", "q_value", "markers"]].to_dict("records")


def read_planted_cells(results_directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each event of a simulated study's PMN samples, whether it is planted, and its HAL-x leaf."""
    planted_label = 1 + [population.name for population in POPULATIONS].index(PLANTED_POPULATION)
    data_directory = results_directory.parent / "simulated-data" / results_directory.name
    samples = read_samples(data_directory / "samples.tsv")
    samples = [sample for sample in samples if sample.columns["tissue"] == "PMN"]
    true_labels = np.concatenate([read_fcs(sample.file).events[:, -1] for sample in samples])
    leaves = np.concatenate(
        [read_leaves(results_directory / "labels/halx", sample.name) for sample in samples]
    )
    return true_labels == planted_label, leaves


def measure_planted_subset(directory: Path, seed: int, is_aligned: bool) -> dict[str, object]:
    """Describe the first row of auc.tsv, and the shallowest depth's cluster with the most planted cells."""
    config = {"simulation": {}, **DEFAULT_ANALYSIS}
    results_directory = run_variant(directory, "simulated", config, seed, is_aligned, "auc", "state")
    is_planted, leaves = read_planted_cells(results_directory)
    clustering = read_populations(results_directory / "work/halx/populations.json")
    purity_by_cluster = {}
    for cluster in clustering.list_distinct():
        is_member = np.isin(leaves, cluster.leaves)
        if is_member.any():
            purity_by_cluster[cluster.id] = is_planted[is_member].mean()
    shallowest_depth = next(iter(clustering.depths.values()))
    planted_clusters = clustering.map_leaves_to_ids(leaves[is_planted & (leaves >= 0)], shallowest_depth)
    shallow_cluster = int(np.bincount(planted_clusters).argmax())

    auc_table = read_cluster_rows(results_directory, "auc").drop_duplicates(["stratum", "cluster"])
    top_row = auc_table.iloc[0]
    shallow_row = auc_table[(auc_table.stratum == "PMN") & (auc_table.cluster == shallow_cluster)].iloc[0]
    state_table = read_cluster_rows(results_directory, "state")
    state_rows = state_table[(state_table.stratum == "PMN") & (state_table.cluster == top_row.cluster)]
    effects = state_rows.groupby("marker").effect.first()[list(PLANTED_SHIFT)]
    return {
        "seed": seed,
        "aligned": "yes" if is_aligned else "no",
        "first: planted fraction": purity_by_cluster.get(top_row.cluster, 0.0),
        "AUC": top_row.auc,
        "cell AUC": top_row.cell_auc,
        "q": top_row.q_value,
        "markers": ", ".join(top_row.markers.split(", ")[:4]),
        "shift recovered": (effects / pd.Series(PLANTED_SHIFT)).mean(),
        "shallowest: planted fraction": purity_by_cluster[shallow_cluster],
        "its AUC": shallow_row.auc,
        "its cell AUC": shallow_row.cell_auc,
    }


def measure_batch_imbalance(directory: Path, is_aligned: bool) -> dict[str, object]:
    """Return the mean batch imbalance of the clusters of `krieg`, weighted by size and not, averaged over seeds."""
    records = []
    for seed in KRIEG_SEEDS:
        config = build_public_config("krieg")
        results_directory = run_variant(directory, "krieg", config, seed, is_aligned, "batches")
        table = read_cluster_rows(results_directory, "batches")
        rows = table[table.cv_score == read_automatic_depth(results_directory)]
        records.append(
            {
                "clusters": rows.cluster.nunique(),
                "flagged": rows[rows.flagged == "yes"].cluster.nunique(),
                "weighted": np.average(rows.imbalance, weights=rows.fraction),
                "unweighted": np.average(rows.imbalance),
            }
        )
    by_seed = pd.DataFrame(records)
    return {
        "aligned": "yes" if is_aligned else "no",
        **by_seed.mean(skipna=False),
        "weighted, by seed": " ".join(f"{imbalance:.2f}" for imbalance in by_seed.weighted),
    }


def main() -> None:
    """Print the results for B cells, the planted subset and batch imbalance."""
    with open_work_directory() as directory:
        print_records("B cells in bcrxl", measure_b_cells(directory))
        print_records(
            "The planted subset, in the simulated study",
            [
                measure_planted_subset(directory, seed, is_aligned)
                for is_aligned in (False, True)
                for seed in SIMULATION_SEEDS
            ],
        )
        print_records(
            "Batch imbalance in krieg, at the automatic depth",
            [measure_batch_imbalance(directory, is_aligned) for is_aligned in (False, True)],
        )


if __name__ == "__main__":
    main()
