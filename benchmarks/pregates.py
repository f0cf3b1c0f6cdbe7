"""What the automatic pre-gates remove: against the simulation's truth, and from public cohorts."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.markdown_tables import print_records
from halx.cohort.config_types import SimulationConfig
from halx.cohort.label_names import read_label_names
from halx.cohort.panel import Marker
from halx.cohort.sample_sheet import read_samples
from halx.cohort.simulation import write_study
from halx.io.events import open_events
from halx.preprocessing.cleaning.pregating import PregateResult, apply_pregates, fit_pregates
from halx.preprocessing.manual_labels import read_manual_labels
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells

GATES = ["beads", "dead", "singlets", "cd45"]
SIMULATED_FILE_COUNT = 20
MIN_POPULATION_CELLS = 200  # for a population to be reported as the worst


def run_pregates(paths: Sequence[Path], gates: Sequence[str]) -> list[PregateResult]:
    """Fit the pre-gates named in `gates` to the files at `paths`, and return each file's result."""
    preparation = Preparation.from_config([Marker("CD45")], {"pregates": gates})
    samples = [SampleCells(path, preparation) for path in paths]
    cohort_fit = fit_pregates(samples)
    return [apply_pregates(cells, cohort_fit) for cells in samples]


def measure_simulated_study(events_per_file: int) -> dict[str, str]:
    """Return the fractions of artefacts and of live singlets removed from files of about `events_per_file` events."""
    simulation = SimulationConfig(
        cases=5,
        controls=5,
        tissues=["PBMC", "PMN"],
        batch_effect=0.1,
        cells=SIMULATED_FILE_COUNT * events_per_file,
    )
    event_counts = Counter[str]()
    removed_counts = Counter[str]()
    with TemporaryDirectory() as directory:
        write_study(directory, simulation, seed=1)
        population_names = read_label_names(Path(directory, "populations.tsv"))
        samples = read_samples(Path(directory, "samples.tsv"))
        results = run_pregates([sample.file for sample in samples], GATES)
        for sample, result in zip(samples, results, strict=True):
            codes, label_names = read_manual_labels(sample)
            labels = np.array(["", *label_names])[codes]  # beads, dead cells and doublets have no label
            event_counts.update(labels.tolist())
            removed_counts.update(labels[~result.retained_mask].tolist())
    artefact_recall = removed_counts.pop("") / event_counts.pop("")
    loss_by_label = {
        label: removed_counts[label] / event_counts[label]
        for label in population_names
        if event_counts[label] >= MIN_POPULATION_CELLS
    }
    worst_label = max(loss_by_label, key=loss_by_label.__getitem__)
    return {
        "simulated events per file": f"{events_per_file:,}",
        "beads, dead cells and doublets removed": f"{artefact_recall:.1%}",
        "live singlets lost": f"{removed_counts.total() / event_counts.total():.2%}",
        "worst population": f"{loss_by_label[worst_label]:.1%} ({population_names[worst_label]})",
    }


def measure_public_files(name: str, paths: Sequence[Path], gates: Sequence[str]) -> dict[str, str]:
    """Return the row called `name`: the fraction of the events in `paths` that each of `gates` removes."""
    removed_counts = Counter[str]()
    for result in run_pregates(paths, gates):
        removed_counts.update({loss.gate: loss.removed for loss in result.losses})
    event_count = sum(open_events(path).n_events for path in paths)
    row = {"public data": name}
    for gate in GATES:
        row[gate] = f"{removed_counts[gate] / event_count:.2%}" if gate in gates else "no channel"
    return row


def main() -> None:
    """Print the results for simulated studies and, if HALX_DATA is set, for public files."""
    print_records("Simulated", [measure_simulated_study(event_count) for event_count in (500, 5000, 50_000)])
    if "HALX_DATA" not in os.environ:
        return
    data_directory = Path(os.environ["HALX_DATA"])
    public_files = (
        ("Helios file, as acquired", "instruments/cytof_helios_metal_prefixed_pns.fcs", GATES),
        ("Krieg et al., cleaned", "krieg/*.fcs", ["dead", "singlets", "cd45"]),
        ("Bodenmiller et al., cleaned", "bcrxl/*.fcs", ["singlets", "cd45"]),
    )
    print_records(
        "Events removed",
        [
            measure_public_files(name, sorted(data_directory.glob(pattern)), gates)
            for name, pattern, gates in public_files
        ],
    )


if __name__ == "__main__":
    main()
