"""Sorting gates for every manual population of public data sets: `python -m benchmarks.sorting`.

FlowKit applies each Gating-ML file to the raw FCS file, and its counts are compared with halx's.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import flowkit
import numpy as np
import pandas as pd

from benchmarks.markdown_tables import print_records
from benchmarks.timing import time_command
from benchmarks.workflow_runs import HALX_COMMAND, read_rule_usage
from halx.cohort.sample_sheet import Sample, read_samples
from halx.io.tables import read_result
from halx.populations.model import Population
from halx.populations.sorting.strategy import MIN_CELLS
from halx.populations.store import read_leaves, read_populations
from tests.support.datasets import get_dataset_directory

DATASETS = ("levine32_h2", "samusik10k", "bendall13")


def build_table(directory: Path, dataset: str, config: Mapping[str, object], table: str) -> pd.DataFrame:
    """Run `config` as cohort `dataset` in `directory` until `table` exists, and return that table."""
    (directory / f"{dataset}.yaml").write_text(json.dumps(config))
    target = f"results/{dataset}/tables/{table}.tsv"
    time_command([*HALX_COMMAND, "run", f"{dataset}.yaml", target, "--cores", "1"], directory)
    return read_result(directory / target)


def count_flowkit_differences(
    results_directory: Path,
    sample: Sample,
    populations: Sequence[Population],
    last_gates: pd.Series,
    counts: pd.DataFrame,
) -> int:
    """Return the summed absolute differences between FlowKit's and halx's true and false positives in `sample`.

    `last_gates` has each strategy's last gate, and `counts` is sorting_counts.tsv. Both are indexed by population.
    """
    raw_sample = flowkit.Sample(str(sample.file))
    leaves = read_leaves(results_directory / "labels/manual", sample.name)
    difference = 0
    for population in populations:
        halx_counts = counts.loc[population.name]
        strategy = flowkit.parse_gating_xml(str(results_directory / "sorting" / halx_counts["file"]))
        is_inside = strategy.gate_sample(raw_sample).get_gate_membership(last_gates[population.name])
        true_positive_count = np.isin(leaves[is_inside], population.leaves).sum()
        false_positive_count = is_inside.sum() - true_positive_count
        difference += abs(true_positive_count - halx_counts["found"])
        difference += abs(false_positive_count - (halx_counts["events"] - halx_counts["found"]))
    return difference


def measure_dataset(dataset: str, directory: Path) -> dict[str, object]:
    """Design gates for each large enough manual population of `dataset`, in `directory`, and summarise them."""
    data_directory = get_dataset_directory(dataset)
    results_directory = directory / "results" / dataset
    config: dict[str, object] = {
        key: str(data_directory / f"{key}.tsv") for key in ("samples", "panel", "populations")
    }
    config["gating"] = {"enabled": False}
    cell_counts = (
        build_table(directory, dataset, config, "population_counts").groupby("population").cells.sum()
    )
    populations = read_populations(results_directory / "work/manual/populations.json").list_distinct()
    targets = [population for population in populations if cell_counts[population.name] >= MIN_CELLS]
    config["sorting"] = [f"manual: {population.name}" for population in targets]
    last_steps = build_table(directory, dataset, config, "sorting").groupby("population").last()
    counts = build_table(directory, dataset, config, "sorting_counts").set_index("population")
    (sample,) = read_samples(data_directory / "samples.tsv")
    difference = count_flowkit_differences(results_directory, sample, targets, last_steps.gate, counts)
    return {
        "data": dataset,
        "populations": f"{len(targets)} of {len(populations)}",
        "mean gates": last_steps.step.mean(),
        **{f"mean {score}": last_steps[score].mean() for score in ("purity", "yield", "f1")},
        "lowest f1": last_steps.f1.min(),
        "events gated": counts.events.sum(),
        "FlowKit's counts differ by": difference,
        "seconds": read_rule_usage(directory)["sorting_gates"].seconds,
    }


def main() -> None:
    """Print a row for each of `DATASETS`."""
    records = []
    for dataset in DATASETS:
        with TemporaryDirectory() as directory:
            records.append(measure_dataset(dataset, Path(directory)))
    print_records("Sorting gates, on held-out cells", records)


if __name__ == "__main__":
    main()
