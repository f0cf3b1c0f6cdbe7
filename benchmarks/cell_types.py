"""Cell types against manual gates: macro F1 by name, with no matching. HALX_DATA is the directory of the data sets.

Scyan runs too if HALX_SCYAN_PYTHON is a Python that has it. The seconds of tables and of Scyan are CPU time.
"""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from halx import CellTypes
from halx.cohort.sample_sheet import read_samples
from halx.numerics.arrays import BoolArray
from tests.support.cell_type_scores import LINEAGE_PATTERNS, compute_f1_by_type, map_gates_to_types
from tests.support.datasets import get_dataset_directory, load_gated_samples, load_pooled_cells

SEEDS = range(10, 15)
HIPC_GATE_BY_SUBSET = {
    "Naive": "Naive",
    "Central memory": "Central Memory",
    "Effector memory": "Effector Memory",
    "TEMRA": "Effector",
}
HIPC_PATTERNS = {
    f"T cell/{coreceptor} T cell/{subset} {coreceptor} T cell": f"{coreceptor} {gate}$"
    for coreceptor in ("CD4", "CD8")
    for subset, gate in HIPC_GATE_BY_SUBSET.items()
}
SPECIES_BY_DATASET = {
    "levine32_h2": "human",
    "bendall13": "human",
    "two_sites": "human",
    "mouse_flow": "mouse",
    "samusik10k": "mouse",
    "hipc": "human",
}


def score_model(model: CellTypes, samples: Sequence[tuple[pd.DataFrame, pd.Series]]) -> dict[str, float]:
    """Fit `model` to each of `samples`, which are cells and their true types.

    Return the total CPU seconds, and the means over samples of macro F1 and of the fraction of Unknown cells.
    """
    start = time.process_time()
    predictions = [model.fit(cells).labels_ for cells, _ in samples]
    seconds = time.process_time() - start
    f1_scores = []
    unknown_fractions = []
    for (_, true_types), predicted_types in zip(samples, predictions, strict=True):
        f1_scores.append(compute_f1_by_type(true_types, predicted_types).mean())
        unknown_fractions.append((predicted_types[true_types != ""] == "Unknown").mean())
    return {"seconds": seconds, "F1": np.mean(f1_scores), "unknown": np.mean(unknown_fractions)}


def score_scyan(
    python: str, cells: pd.DataFrame, table_path: Path, true_types: pd.Series
) -> dict[str, float]:
    """Return the CPU seconds and macro F1 of Scyan, run by `python` on `cells` with the table in `table_path`."""
    script = Path(__file__).with_name("scyan_peer.py")
    with TemporaryDirectory() as directory:
        cells_path = Path(directory, "cells.csv")
        output_path = Path(directory, "names.csv")
        cells.to_csv(cells_path, index=False)
        command = [python, str(script), str(cells_path), str(table_path), str(output_path)]
        output = subprocess.check_output(command, cwd=directory, text=True)
        predicted_types = pd.read_csv(output_path).iloc[:, 0].to_numpy()
    return {
        "seconds": float(output.split()[-1]),
        "F1": compute_f1_by_type(true_types, predicted_types).mean(),
    }


def measure_published_tables(seed: int) -> Iterator[dict[str, object]]:
    """Yield the scores of the data sets that come with a table of types; with the first `seed`, Scyan's too."""
    scyan_python = os.environ.get("HALX_SCYAN_PYTHON")
    for dataset in ("levine32_h2", "bendall13"):
        cells, gate_names = load_pooled_cells(dataset)
        table_path = get_dataset_directory(dataset) / "cell_types.csv"
        true_types = gate_names.where(gate_names.isin(pd.read_csv(table_path).iloc[:, 0]), "")
        model = CellTypes(table_path, random_state=seed)
        yield {"form": "its table", "set": dataset, **score_model(model, [(cells, true_types)])}
        if scyan_python and seed == SEEDS[0]:
            yield {
                "form": "Scyan",
                "set": dataset,
                **score_scyan(scyan_python, cells, table_path, true_types),
            }


def measure_built_in_tables(seed: int) -> Iterator[dict[str, object]]:
    """Yield each data set's scores with its species' built-in table. `hipc` is fitted per sample, the rest pooled."""
    for dataset, species in SPECIES_BY_DATASET.items():
        samples = load_gated_samples(dataset) if dataset == "hipc" else [load_pooled_cells(dataset)]
        patterns = HIPC_PATTERNS if dataset == "hipc" else LINEAGE_PATTERNS
        typed_samples = [(cells, map_gates_to_types(gate_names, patterns)) for cells, gate_names in samples]
        model = CellTypes(species, random_state=seed)
        yield {"form": "built in", "set": dataset, **score_model(model, typed_samples)}


def measure_omitted_lineages(seed: int) -> Iterator[dict[str, object]]:
    """Yield, for each lineage of `levine32_h2`, the fraction of its cells called Unknown when the table omits it."""
    cells, gate_names = load_pooled_cells("levine32_h2")
    table = pd.read_csv(get_dataset_directory("levine32_h2") / "cell_types.csv", index_col=0)
    for lineage in ("B cells", "T cells", "NK", "Monocytes", "CD34", "pDCs", "Basophils"):
        with TemporaryDirectory() as directory:
            table_path = Path(directory, "types.csv")
            table[~table.index.str.contains(lineage)].to_csv(table_path)
            is_unknown = CellTypes(table_path, random_state=seed).fit(cells).labels_ == "Unknown"
        unknown_fraction = is_unknown[gate_names.str.contains(lineage)].mean()
        yield {"form": "left out", "set": lineage, "unknown": unknown_fraction}


def select_training_cells(dataset: str, cell_count: int, seed: int) -> BoolArray:
    """Return a training mask over the `cell_count` pooled cells: one instrument of `two_sites`, else a random half."""
    if dataset != "two_sites":
        return np.random.default_rng(seed).random(cell_count) < 0.5
    samples = read_samples(get_dataset_directory(dataset) / "samples.tsv")
    is_first_site = [sample.columns["batch"] == "A" for sample in samples]
    return np.repeat(is_first_site, [len(cells) for cells, _ in load_gated_samples(dataset)])


def measure_learnt_types(seed: int) -> Iterator[dict[str, object]]:
    """Yield the held-out F1 of types learnt from gated cells, beside a random forest, and the time for 10⁷ cells."""
    for dataset in ("levine32_h2", "bendall13", "samusik10k", "two_sites"):
        cells, gate_names = load_pooled_cells(dataset)
        is_selected = select_training_cells(dataset, len(cells), seed)
        is_training = (gate_names != "") & is_selected
        is_test = (gate_names != "") & ~is_selected
        models = {
            "learnt": CellTypes(random_state=seed),
            "forest": RandomForestClassifier(50, random_state=seed, n_jobs=-1),
        }
        for form, model in models.items():
            model.fit(cells[is_training], gate_names[is_training])
            f1_scores = compute_f1_by_type(gate_names[is_test], model.predict(cells[is_test]))
            yield {"form": form, "set": dataset, "F1": f1_scores.mean()}
            if dataset == "levine32_h2" and seed == SEEDS[0]:
                resampled_cells = cells.sample(10**7, replace=True, random_state=0)
                start = time.perf_counter()
                model.predict(resampled_cells)
                yield {"form": form, "set": "10⁷ cells", "seconds": time.perf_counter() - start}


def main() -> None:
    """Print every measurement, averaged over `SEEDS`."""
    records: list[dict[str, object]] = []
    for measure in (
        measure_published_tables,
        measure_built_in_tables,
        measure_omitted_lineages,
        measure_learnt_types,
    ):
        for seed in SEEDS:
            records.extend(measure(seed))
    print(pd.DataFrame(records).groupby(["form", "set"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
