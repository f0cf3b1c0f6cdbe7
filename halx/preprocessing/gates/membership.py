"""One sample's events through the lab's gates, a block at a time."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from halx.io.event_file import RowSelection
from halx.io.events import open_events
from halx.io.fcs_events import FcsFile
from halx.io.file_parts import EventSource
from halx.numerics.arrays import BoolArray, Float64Array
from halx.numerics.threads import map_blocks
from halx.preprocessing.gates.channels import Signal, locate_signal
from halx.preprocessing.gates.gate_file import GateFile
from halx.preprocessing.gates.geometry import clip_to_plot, compute_inside
from halx.preprocessing.gates.model import Axis, Boolean, GatePath, Matrix, Strategy, Unresolved
from halx.preprocessing.gates.names import find_gate
from halx.preprocessing.gates.scales import apply_scale

type SignalKey = tuple[str, str | None]  # a channel, and the name of its matrix

BLOCK_SIZE = 2**14


@lru_cache(maxsize=64)
def compute_unmixing(matrix: Matrix) -> Float64Array:
    """Return detectors by dyes. With more detectors than dyes, this is ordinary least squares."""
    coefficients = np.array(matrix.coefficients)
    return coefficients if matrix.is_inverted else np.linalg.pinv(coefficients)


class GatedFile:
    """The `events` of one file under a `strategy` in display units. The panel plays no part."""

    def __init__(self, strategy: Strategy, events: EventSource) -> None:
        self.strategy = strategy
        self.file = open_events(events)
        if isinstance(self.file, FcsFile) and not strategy.divides_by_gain:
            self.file = self.file.copy_without_gain()
        self.signals: dict[SignalKey, Signal] = {
            (channel, axis.matrix): locate_signal(self.file.header, channel, strategy.get_matrix(axis.matrix))
            for axis in strategy.axes
            for channel in axis.channels
        }
        self._columns = sorted({column for signal in self.signals.values() for column in signal.columns})
        self._weights = np.zeros((len(self.signals), len(self._columns)))
        for weights, signal in zip(self._weights, self.signals.values(), strict=True):
            indices = np.searchsorted(self._columns, signal.columns)
            weights[indices] = compute_unmixing(signal.matrix)[:, signal.dye_index] if signal.matrix else 1

    def read_block(self, rows: RowSelection) -> GatedBlock:
        """Read and compensate the events at `rows`."""
        if not self._columns:
            return GatedBlock(self.strategy, {}, self.file.count_events(rows), set())
        values = self.file.read_events(rows, self._columns).astype(float)
        invalid_columns = set()
        if not (is_finite := np.isfinite(values)).all():
            invalid_columns = set(np.array(self._columns)[~is_finite.all(axis=0)].tolist())
            values[~is_finite] = 0  # or the product would spread it to every signal
        signals = dict(zip(self.signals, self._weights @ values.T, strict=True))
        return GatedBlock(self.strategy, signals, len(values), invalid_columns)


class SampleGates(GatedFile):
    """The gates of `sample` in a verified `gate_file`, by name."""

    def __init__(self, gate_file: GateFile, sample: str, events: EventSource) -> None:
        super().__init__(gate_file.get_strategy(sample), events)
        self._names = gate_file.names

    def compute_members(self, name: str) -> BoolArray:
        """Return which of all the sample's events are in the gate `name`."""
        path = find_gate(name, self._names)
        masks = map_blocks(
            lambda rows: self.read_block(rows).compute_members(path), self.file.n_events, BLOCK_SIZE
        )
        return np.concatenate(masks)

    def compute_view(self, name: str, rows: RowSelection) -> dict[str, Float64Array]:
        """Return two axes on which to draw the gate `name`, for the events at `rows`."""
        return self.read_block(rows).compute_view(find_gate(name, self._names))


class GatedBlock:
    """Computes each axis and each gate once. `invalid_columns` held NaN or infinity."""

    def __init__(
        self,
        strategy: Strategy,
        signals: Mapping[SignalKey, Float64Array],
        event_count: int,
        invalid_columns: set[int],
    ) -> None:
        self.event_count = event_count
        self.invalid_columns = invalid_columns
        self._gates = strategy.gates_by_path
        self._signals = signals
        self._coordinates: dict[Axis, Float64Array] = {}
        self._members: dict[GatePath, BoolArray] = {}

    def compute_coordinates(self, axis: Axis) -> Float64Array:
        """Return the events' positions on `axis`, in display units."""
        if axis not in self._coordinates:
            values = self._signals[axis.channel, axis.matrix] * axis.gain
            if ratio := axis.ratio:
                denominators = self._signals[ratio.denominator, axis.matrix] - ratio.c
                with np.errstate(all="ignore"):  # 0 / 0 is in no gate
                    values = (ratio.a * (values - ratio.b) / denominators).clip(*ratio.bounds)
            self._coordinates[axis] = clip_to_plot(axis, apply_scale(axis.scale, values))
        return self._coordinates[axis]

    def compute_members(self, path: GatePath) -> BoolArray:
        """Return which events are in the gate at `path`: none, if it is unresolved or the sample lacks it."""
        if path in self._members:
            return self._members[path]
        gate = self._gates.get(path)
        if gate is None or isinstance(gate.shape, Unresolved):
            return np.zeros(self.event_count, bool)
        if isinstance(gate.shape, Boolean):
            operands = [
                self.compute_members(operand.path) ^ operand.is_complement for operand in gate.shape.operands
            ]
            operator = np.logical_or if gate.shape.operator == "or" else np.logical_and
            members: BoolArray = operator.reduce(operands)
        else:
            members = compute_inside(gate, [self.compute_coordinates(axis) for axis in gate.axes])
        members ^= gate.is_complement
        if gate.parent:
            members &= self.compute_members(gate.parent)
        self._members[path] = members
        return members

    def compute_view(self, path: GatePath) -> dict[str, Float64Array]:
        """Return two axes by title: those of the gate at `path`, or of the gates that it combines."""
        pending = [path]
        view: dict[str, Float64Array] = {}
        while pending and len(view) < 2:
            gate = self._gates[pending.pop(0)]
            for axis in gate.axes[: 2 - len(view)]:
                view[axis.channel] = self.compute_coordinates(axis)
            if isinstance(gate.shape, Boolean):
                pending += [operand.path for operand in gate.shape.operands]
        if len(view) < 2:
            view["Order of events"] = np.linspace(0, 1, self.event_count)
        return view
