"""The flow pre-gates: `time` on injected faults beside peacoqc-rs, and `debris` and `singlets` against labels.

HALX_DATA is the directory of the data sets. peacoqc-rs runs under HALX_PEACOQC_PYTHON, if that is set.
"""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from halx.cohort.channel_kinds import classify_channel
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.panel import Marker
from halx.io.events import open_events
from halx.numerics.arrays import BoolArray
from halx.preprocessing.cleaning.acquisition import find_stable_events
from halx.preprocessing.cleaning.pregating import apply_pregates, fit_pregates
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.support.acquisition_faults import FAULTS, inject_fault
from tests.support.flowjo_counts import open_sample_gates

# From events × channels and their times, to the mask of retained events and the seconds taken.
type Cleaner = Callable[[np.ndarray, np.ndarray], tuple[BoolArray, float]]

# Each file's path under HALX_DATA, and the arcsinh cofactor that peacoqc-rs needs for it.
FILES = {
    "mouse_flow": ("mouse_flow/68983.fcs", 150),
    "Helios": ("instruments/cytof_helios_metal_prefixed_pns.fcs", 5),
    "FACSCalibur": ("instruments/bd_facscalibur_gain_log_gatingml.fcs", 5),
    "nilsson": ("nilsson/Nilsson_rare_notransform.fcs.gz", 150),
    "MoFlo": ("instruments/beckman_moflo_xdp_int32.fcs", 150),
}
FAULT_SEEDS = range(100, 103)
PEACOQC_PROGRAM = """
import sys, time, numpy as np, polars as pl, peacoqc
values = np.load(sys.argv[1])
table = pl.DataFrame({f"c{index}": column for index, column in enumerate(values.T)})
ranges = {name: (float(table[name].min()), float(table[name].max())) for name in table.columns}
start = time.perf_counter()
is_retained = peacoqc.run_qc(table, table.columns, ranges).good_cells
print(time.perf_counter() - start)
np.save(sys.argv[1], np.array(is_retained))
"""


def read_signals(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the events × (marker, DNA and scatter-area channels) in `path` and their times, sorted by time."""
    source = open_events(path)
    channel_index = get_channel_index(source.header)
    signal_columns = [
        column
        for column, name in enumerate(source.channels)
        if classify_channel(channel_index, column) in ("", "DNA") or name in ("FSC-A", "SSC-A")
    ]
    time_column = [name.casefold() for name in source.channels].index("time")
    times = source.read_events(columns=[time_column], dtype=float)[:, 0]
    order = np.argsort(times, kind="stable")
    return source.read_events(columns=signal_columns, dtype=np.float32)[order], times[order]


def clean_with_halx(events: np.ndarray, times: np.ndarray) -> tuple[BoolArray, float]:
    """Return the mask of `events` that the `time` pre-gate retains, and the seconds that it took."""
    start = time.perf_counter()
    is_retained = find_stable_events(times, lambda rows: events[rows])
    if is_retained is None:
        is_retained = np.ones(len(times), bool)
    return is_retained, time.perf_counter() - start


def clean_with_peacoqc(events: np.ndarray, times: np.ndarray, cofactor: float) -> tuple[BoolArray, float]:
    """Return the mask of arcsinh(`events` / `cofactor`) that peacoqc-rs retains, and the seconds that it took."""
    python = os.environ["HALX_PEACOQC_PYTHON"]
    with TemporaryDirectory() as directory:
        path = Path(directory, "events.npy")
        np.save(path, np.arcsinh(events / cofactor))
        output = subprocess.check_output([python, "-c", PEACOQC_PROGRAM, path], stderr=subprocess.DEVNULL)
        return np.load(path), float(output.split()[-1])


def score_cleaner(clean_events: Cleaner, events: np.ndarray, times: np.ndarray) -> dict[str, float]:
    """Return the fractions that `clean_events` removes: of the intact `events`, of each fault, and around faults."""
    is_retained, seconds = clean_events(events, times)
    resampled_rows = np.random.default_rng(0).integers(len(events), size=10**6)
    _, resampled_seconds = clean_events(events[resampled_rows], np.arange(10**6))
    scores = {
        "undisturbed": 1 - is_retained.mean(),
        "ms": 1000 * seconds,
        "ms at 10⁶": 1000 * resampled_seconds,
    }
    false_positive_rates = []
    for fault in FAULTS:
        recalls = []
        for seed in FAULT_SEEDS:
            rng = np.random.default_rng(seed)
            faulty_events, faulty_times, is_affected = inject_fault(fault, events, times, rng)
            is_retained, _ = clean_events(faulty_events, faulty_times)
            is_removed = ~is_retained
            recalls.append(is_removed[is_affected].mean())
            false_positive_rates.append(is_removed[~is_affected].mean())
        scores[fault] = np.mean(recalls)
    return scores | {"others lost": np.mean(false_positive_rates)}


def measure_time_gate(data_directory: Path) -> pd.DataFrame:
    """Return a row of `score_cleaner` for each method and each of `FILES` under `data_directory`."""
    rows = []
    for name, (relative_path, cofactor) in FILES.items():
        events, times = read_signals(data_directory / relative_path)
        cleaners: dict[str, Cleaner] = {"halx": clean_with_halx}
        if "HALX_PEACOQC_PYTHON" in os.environ:
            cleaners["peacoqc-rs"] = partial(clean_with_peacoqc, cofactor=cofactor)
        for method, cleaner in cleaners.items():
            rows.append({"file": name, "method": method, **score_cleaner(cleaner, events, times)})
    return pd.DataFrame(rows)


def measure_debris_gate(data_directory: Path) -> pd.DataFrame:
    """Return, for each sample of `euroflow`, the fractions of debris and of cells that the `debris` gate removes."""
    paths = sorted((data_directory / "euroflow").glob("*.csv.gz"))
    markers = [Marker(name, transform="none") for name in open_events(paths[0]).channels[:8]]
    preparation = Preparation.from_config(markers, {"pregates": ["debris"]})
    samples = [SampleCells(path, preparation) for path in paths]
    cohort_fit = fit_pregates(samples)
    rows = []
    for path, cells in zip(paths, samples, strict=True):
        is_removed = pd.Series(~apply_pregates(cells, cohort_fit).retained_mask)
        labels = pd.read_csv(path).label
        is_debris = labels.str.contains("(?i)debris")
        is_cell = ~labels.str.contains("(?i)debris|doublet")
        by_population = is_removed[is_cell].groupby(labels).agg(["mean", "size"])
        loss_by_population = by_population.query("size >= 100")["mean"]
        rows.append(
            {
                "sample": path.name,
                "debris": is_debris.mean(),
                "debris removed": is_removed[is_debris].mean(),
                "cells lost": is_removed[is_cell].mean(),
                "most lost": loss_by_population.max(),
                "from": loss_by_population.idxmax(),
            }
        )
    return pd.DataFrame(rows)


def measure_singlet_gate(data_directory: Path) -> dict[str, float]:
    """Return the fractions of the lab's doublets and singlets in `mouse_flow` that the `singlets` gate removes."""
    fcs_path = data_directory / "mouse_flow" / "68983.fcs"
    lab_gates = open_sample_gates(fcs_path.with_name("gating.wsp"), fcs_path)
    preparation = Preparation.from_config([Marker("CD3")], {"pregates": ["singlets"], "compensation": "file"})
    is_retained = apply_pregates(SampleCells(fcs_path, preparation)).retained_mask
    is_singlet = lab_gates.compute_members("Singlets2")
    is_doublet = lab_gates.compute_members("Lymphocytes") & ~is_singlet
    return {
        "doublets removed": 1 - is_retained[is_doublet].mean(),
        "singlets lost": 1 - is_retained[is_singlet].mean(),
    }


def main() -> None:
    """Print the results of the `time`, `debris` and `singlets` gates."""
    data_directory = Path(os.environ["HALX_DATA"])
    print(measure_time_gate(data_directory).round(3).to_string(), end="\n\n")
    print(measure_debris_gate(data_directory).round(3).to_string(), end="\n\n")
    print(measure_singlet_gate(data_directory))


if __name__ == "__main__":
    main()
