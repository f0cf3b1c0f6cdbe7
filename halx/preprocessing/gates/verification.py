"""Checking gates against each file's events, and against the counts that FlowJo stored for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from halx.errors import log_warning
from halx.io.file_parts import EventSource, get_source_path
from halx.numerics.threads import map_blocks
from halx.preprocessing.gates.gate_file import GateFile, read_gate_file
from halx.preprocessing.gates.geometry import convert_to_display_units
from halx.preprocessing.gates.membership import BLOCK_SIZE, GatedFile
from halx.preprocessing.gates.model import Ellipsoid, Gate, GatePath, Polygon, Strategy, Unresolved
from halx.preprocessing.gates.resolution import mark_unresolved
from halx.preprocessing.gates.store import write_gates

RELATIVE_TOLERANCE = 0.02
ABSOLUTE_TOLERANCE = 5


def parse_gates(
    source: Path, files: Mapping[str, EventSource], gates: Path, pregate_names: Sequence[str] = ()
) -> None:
    """Read the gate file `source`, verify it on `files`, and write the result to `gates`.

    Raise if one of `pregate_names` is unresolved in any sample; report every other unresolved gate.
    """
    gate_file = verify_gates(read_gate_file(source, files, allow_unmatched=not pregate_names), files)
    gate_file.validate_pregates(pregate_names)
    for gate in gate_file.list_unresolved(gate_file.paths):
        log_warning(f"{source.name}: {gate.describe()}")
    write_gates(gates, gate_file)


def verify_gates(gate_file: GateFile, files: Mapping[str, EventSource]) -> GateFile:
    """Return `gate_file` in display units, with each gate that fails a check unresolved in that sample."""
    # Stored counts are of whole files, so the samples of a concatenated file share one check.
    verify_once = cache(_verify_strategy)
    strategies = {
        name: verify_once(strategy, get_source_path(files[name]))
        for name, strategy in gate_file.strategies.items()
    }
    return replace(gate_file, strategies=strategies)


def _verify_strategy(strategy: Strategy, file: Path) -> Strategy:
    """Return `strategy` in display units, with the gates that fail verification on `file` unresolved."""
    strategy = replace(strategy, gates=tuple(map(convert_to_display_units, strategy.gates)))
    singularities = {
        gate.path: reason for gate in strategy.gates if (reason := _find_singularity(gate, strategy))
    }
    strategy = mark_unresolved(strategy, singularities)
    gated_file = GatedFile(strategy, file)
    counts, invalid_columns = _count_members(gated_file)
    reasons = {}
    for gate, count in zip(strategy.gates, counts, strict=True):
        signals = (
            gated_file.signals[channel, axis.matrix] for axis in gate.axes for channel in axis.channels
        )
        if columns := invalid_columns.intersection(column for signal in signals for column in signal.columns):
            channel = gated_file.file.channels[min(columns)]
            reasons[gate.path] = f'needs the channel "{channel}", which holds NaN or infinity'
        elif _contradicts_stored_count(gate, count, strategy):
            reasons[gate.path] = f"has {count:,} events here and {gate.stored_count:,} in FlowJo"
    return mark_unresolved(strategy, reasons)


def _find_singularity(gate: Gate, strategy: Strategy) -> str:
    """Describe a matrix of `gate` that cannot be inverted, or return ""."""
    if isinstance(gate.shape, Ellipsoid) and np.linalg.eigvalsh(gate.shape.covariance).min() <= 0:
        return "is an ellipsoid whose covariance is not positive definite"
    for axis in gate.axes:
        matrix = strategy.get_matrix(axis.matrix)
        if matrix and np.linalg.matrix_rank(matrix.coefficients) < len(matrix.dyes):
            return f'is compensated by "{matrix.name}", which cannot be inverted'
    return ""


def _count_members(gated_file: GatedFile) -> tuple[list[int], set[int]]:
    """Return each gate's event count, and the columns that hold NaN or infinity."""
    gates = gated_file.strategy.gates

    def count_block(rows: slice) -> tuple[list[int], set[int]]:
        """Return each gate's event count in `rows`, and the indices of columns with non-finite values."""
        block = gated_file.read_block(rows)
        # Only a count that has a stored one to be compared with is worth computing.
        counts = [
            0 if gate.stored_count is None else int(block.compute_members(gate.path).sum()) for gate in gates
        ]
        return counts, block.invalid_columns

    blocks = map_blocks(count_block, gated_file.file.n_events, BLOCK_SIZE)
    totals = [sum(counts[index] for counts, _ in blocks) for index in range(len(gates))]
    return totals, {column for _, columns in blocks for column in columns}


def _contradicts_stored_count(gate: Gate, count: int, strategy: Strategy) -> bool:
    """Return whether `count` differs from the stored count of `gate` in `strategy` beyond the tolerance."""
    if gate.stored_count is None or isinstance(gate.shape, Unresolved):
        return False
    tolerance = max(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * gate.stored_count)
    if _has_unknown_binning(gate.path, strategy):
        tolerance += math.sqrt(gate.stored_count)
    return abs(count - gate.stored_count) > tolerance


def _has_unknown_binning(path: GatePath, strategy: Strategy) -> bool:
    """Return whether the gate rests on a boundary that FlowJo binned in a way that the file does not state."""
    gate = strategy.gates_by_path[path]
    if isinstance(gate.shape, Ellipsoid) or (isinstance(gate.shape, Polygon) and not gate.shape.resolution):
        return True
    return any(_has_unknown_binning(dependency, strategy) for dependency in gate.dependencies)
