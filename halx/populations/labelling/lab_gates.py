"""Apply the lab's gates to every event, and write them as populations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from halx.numerics.arrays import BoolArray
from halx.numerics.sampling import subsample_rows
from halx.numerics.threads import map_blocks
from halx.populations.model import Population, Populations
from halx.populations.overlaps import MembershipEncoder, collect_overlapping_labels, get_population_leaves
from halx.populations.store import write_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.preprocessing.gate_subsamples import EMPTY_GATE_PLOT, GatePlot, write_gate_plots
from halx.preprocessing.gates.membership import BLOCK_SIZE, GatedFile
from halx.preprocessing.gates.model import GatePath
from halx.preprocessing.gates.store import read_gates

MAX_PLOT_EVENTS = 50_000


def label_sample(
    gated_file: GatedFile, paths: Sequence[GatePath], retained_mask: BoolArray
) -> MembershipEncoder:
    """Return which of the gates at `paths` contain each event of `gated_file` that is in `retained_mask`."""
    encoder = MembershipEncoder(retained_mask)

    def label_block(rows: slice) -> None:
        """Add each gate's membership mask for the events in `rows` to the encoder."""
        encoder.add_block(rows, map(gated_file.read_block(rows).compute_members, paths))

    map_blocks(label_block, len(retained_mask), BLOCK_SIZE)
    return encoder


def build_gate_plots(
    gated_file: GatedFile, paths: Sequence[GatePath], retained_mask: BoolArray
) -> list[GatePlot]:
    """Return for each gate at `paths` a subsample of its parent's events in `retained_mask`, on the gate's axes."""
    rows = subsample_rows(len(retained_mask), MAX_PLOT_EVENTS, np.random.default_rng(0))
    block = gated_file.read_block(rows)
    plots = []
    for path in paths:
        if gated_file.strategy.get_unresolved_reason(path):
            plots.append(EMPTY_GATE_PLOT)
            continue
        parent_mask = retained_mask[rows]
        if parent_path := path[:-1]:
            parent_mask = parent_mask & block.compute_members(parent_path)
        plots.append(
            GatePlot.from_projection(block.compute_view(path), block.compute_members(path), parent_mask)
        )
    return plots


def apply_lab_gates(cells: CellFiles, gates: Path, shard: Path, plots: Path) -> None:
    """Apply the parsed `gates` to `cells`. Write the label files to `shard`, and the events to plot to `plots`."""
    cohort = CohortCells(cells)
    gate_file = read_gates(gates)
    plots_by_sample = {}
    for sample, event_source in cells.files.items():
        gated_file = GatedFile(gate_file.get_strategy(sample), event_source)
        retained_mask = cohort.get_retained_mask(sample)
        label_sample(gated_file, gate_file.paths, retained_mask).write_labels(shard, sample)
        plots_by_sample[sample] = build_gate_plots(gated_file, gate_file.paths, retained_mask)
    write_gate_plots(plots, list(gate_file.names.values()), plots_by_sample)


def collect_lab_gates(
    shards: Sequence[Path],
    gates: Path,
    samples: Sequence[str],
    labels: Path,
    leaf_counts: Path,
    populations: Path,
) -> None:
    """Merge `shards` into `labels` and `leaf_counts`, and write a population for each of the parsed `gates`.

    A gate is unresolved in those of `samples` to which it cannot be applied.
    """
    gate_file = read_gates(gates)
    memberships = collect_overlapping_labels(shards, labels, leaf_counts)
    ids_by_path = {path: index for index, path in enumerate(gate_file.paths)}
    gate_populations = []
    for path, index in ids_by_path.items():
        unresolved_samples = tuple(
            sample for sample in samples if gate_file.get_strategy(sample).get_unresolved_reason(path)
        )
        leaves = get_population_leaves(memberships, index)
        parent = ids_by_path.get(path[:-1])
        gate_populations.append(Population(index, gate_file.names[path], leaves, parent, unresolved_samples))
    write_populations(populations, Populations.from_single_depth(len(memberships), gate_populations))
