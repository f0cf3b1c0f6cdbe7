"""Loaders of the labelled public data sets under HALX_DATA, as transformed cells with manual labels."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from halx.cli.drafting.project import draft_project
from halx.cohort.label_names import read_label_names
from halx.cohort.panel import read_panel
from halx.cohort.sample_sheet import Sample, read_samples
from halx.preprocessing.manual_labels import read_manual_labels
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells

# Cells (cells × markers) and one label per cell. Label 0 means ungated.
type LabelledCells = tuple[np.ndarray, np.ndarray]
# The same by sample name, with named marker columns.
type LabelledSamples = dict[str, tuple[pd.DataFrame, np.ndarray]]
# Cells (cells × markers) and each cell's gate name. An empty name means ungated.
type GatedCells = tuple[pd.DataFrame, pd.Series]

GVHD_SAMPLE_COUNT = 12


def get_dataset_directory(dataset: str) -> Path:
    """Return the absolute directory of `dataset` under HALX_DATA."""
    return Path(os.environ["HALX_DATA"]).resolve() / dataset


@cache
def _read_preparation(directory: Path) -> Preparation:
    """Return the transforms of `directory`/panel.tsv, without compensation or pre-gates."""
    return Preparation.from_config(read_panel(directory / "panel.tsv"), {})


def _read_prepared_cells(file: Path, preparation: Preparation) -> pd.DataFrame:
    """Return the type markers of every event in `file`, transformed by `preparation`."""
    markers = [marker.name for marker in preparation.markers if marker.role == "type"]
    cells = SampleCells(file, preparation).read_cells(slice(None), markers)
    return pd.DataFrame(cells, columns=markers)


def read_type_markers(directory: Path, sample: Sample) -> pd.DataFrame:
    """Return the cells × type markers of `sample`, transformed as `directory`/panel.tsv specifies."""
    return _read_prepared_cells(sample.file, _read_preparation(directory))


def load_samples(directory: Path) -> LabelledSamples:
    """Return the type markers and manual labels of each sample in `directory`.

    FlowCAP's data sets have no sample sheet, and their scatter channels are excluded.
    """
    samples: LabelledSamples = {}
    if directory.name == "gvhd":
        for number in range(1, GVHD_SAMPLE_COUNT + 1):
            cells = pd.read_csv(directory / f"sample{number}.csv").iloc[:, 2:]
            samples[f"sample{number}"] = cells, np.loadtxt(directory / f"labels{number}.csv")
    elif directory.name in ("hsct", "dlbcl"):
        for path in sorted(directory.glob("*.csv")):
            table = pd.read_csv(path)
            samples[path.stem] = table.drop(columns="label"), table["label"].to_numpy()
    else:
        for sample in read_samples(directory / "samples.tsv"):
            codes, label_names = read_manual_labels(sample)
            labels = np.array([0, *map(int, label_names)])[codes]
            samples[sample.name] = read_type_markers(directory, sample), labels
    return samples


def load_mouse_flow() -> GatedCells:
    """Return the raw file of `mouse_flow` as `halx init` would prepare it, with each cell's gate name."""
    directory = get_dataset_directory("mouse_flow")
    with TemporaryDirectory() as draft_directory:
        draft_project(directory, draft_directory)
        panel = read_panel(Path(draft_directory, "panel.tsv"))
    preparation = Preparation.from_config(panel, {"compensation": "file"})
    gate_names = pd.read_csv(directory / "labels.csv").label.replace("ungated", "")
    return _read_prepared_cells(directory / "68983.fcs", preparation), gate_names


def load_gated_samples(dataset: str) -> list[GatedCells]:
    """Return the cells of each sample of `dataset`, with each cell's gate name."""
    if dataset == "mouse_flow":
        return [load_mouse_flow()]
    directory = get_dataset_directory(dataset)
    label_names = read_label_names(directory / "populations.tsv")
    gate_by_label = {int(label): name.replace("_", " ") for label, name in label_names.items()}
    return [
        (cells, pd.Series(labels).map(gate_by_label).fillna(""))
        for cells, labels in load_samples(directory).values()
    ]


def load_pooled_cells(dataset: str) -> GatedCells:
    """Return the cells and gate names of all samples of `dataset`, concatenated."""
    cells, gate_names = zip(*load_gated_samples(dataset), strict=True)
    return pd.concat(cells, ignore_index=True), pd.concat(gate_names, ignore_index=True)


def _encode_gates(cells: pd.DataFrame, gate_names: pd.Series) -> LabelledCells:
    """Return `cells` as float32, and `gate_names` as codes from 1, with 0 for an empty name."""
    codes, _ = pd.factorize(gate_names.mask(gate_names == ""))
    return cells.to_numpy(np.float32), codes + 1


def load_labelled_arrays(dataset: str) -> dict[str, LabelledCells]:
    """Return the samples of `dataset` by name, as arrays.

    In `euroflow`, debris, doublets and "other" cells count as ungated.
    """
    directory = get_dataset_directory(dataset)
    if dataset == "mouse_flow":
        return {dataset: _encode_gates(*load_mouse_flow())}
    if dataset == "euroflow":
        samples = {}
        for path in sorted(directory.glob("*.csv.gz")):
            table = pd.read_csv(path)
            is_ungated = table.label.str.contains("debris|doublets|other", case=False)
            samples[path.name] = _encode_gates(table.drop(columns="label"), table.label.mask(is_ungated, ""))
        return samples
    if dataset == "nilsson":
        sample = Sample(dataset, directory / "Nilsson_rare_notransform.fcs.gz", None, {})
        codes, _ = read_manual_labels(sample)
        return {dataset: (read_type_markers(directory, sample).to_numpy(), codes)}
    return {
        name: (cells.to_numpy(np.float32), labels)
        for name, (cells, labels) in load_samples(directory).items()
    }


def shuffle_cells(cells: np.ndarray, labels: np.ndarray, seed: int) -> LabelledCells:
    """Permute the rows and columns of `cells`, and `labels` with the rows.

    Most labelled files are sorted by population, which must not help a method.
    """
    rng = np.random.default_rng(seed)
    row_order = rng.permutation(len(cells))
    column_order = rng.permutation(cells.shape[1])
    return np.ascontiguousarray(cells[row_order][:, column_order]), labels[row_order]
