"""Gates as every reader returns them, whatever the file's format."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

type GatePath = tuple[str, ...]
type Interval = tuple[float, float]
type Rows = tuple[tuple[float, ...], ...]

UNBOUNDED: Interval = (-math.inf, math.inf)
FILE_MATRIX = "FCS"  # Gating-ML's reference to the spillover matrix in the FCS file's keywords


@dataclass(frozen=True)
class Scale:
    """A transform from channel values to display units, whose result is clipped to `bounds`."""

    kind: str
    parameters: tuple[tuple[str, float], ...]
    bounds: Interval = UNBOUNDED


@dataclass(frozen=True)
class Ratio:
    """Gating-ML's `a * (channel - b) / (denominator - c)`, clipped to `bounds`."""

    denominator: str
    a: float
    b: float
    c: float
    bounds: Interval = UNBOUNDED


@dataclass(frozen=True)
class Axis:
    """One dimension of a gate: `channel`, compensated by `matrix`, multiplied by `gain`, then scaled.

    An event beyond the plot's limits lies on the plot's edge. A format gives those limits either in display
    units (`display_limits`) or in channel values (`value_limits`).
    """

    channel: str
    matrix: str | None = None
    scale: Scale | None = None
    gain: float = 1.0
    ratio: Ratio | None = None
    display_limits: Interval | None = None
    value_limits: Interval | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        """The axis's channel, followed by the denominator if it is a ratio."""
        return (self.channel, self.ratio.denominator) if self.ratio else (self.channel,)


@dataclass(frozen=True)
class Rectangle:
    """One interval per axis, which includes its lower bound and excludes its upper bound."""

    intervals: tuple[Interval, ...]


@dataclass(frozen=True)
class Polygon:
    """With a `resolution`, events and vertices are first binned on a grid of that many bins per axis."""

    vertices: Rows
    resolution: int | None = None


@dataclass(frozen=True)
class Ellipsoid:
    """The points within a Mahalanobis distance of 1 from `centre`."""

    centre: tuple[float, ...]
    covariance: Rows


@dataclass(frozen=True)
class Operand:
    """A Boolean gate's reference to the gate at `path`, negated if `is_complement`."""

    path: GatePath
    is_complement: bool = False


@dataclass(frozen=True)
class Boolean:
    """A gate shape that combines `operands` with `operator`."""

    operator: Literal["and", "or"]
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Unresolved:
    """Stands in for the shape of a gate whose events are unknown. `reason` completes "the gate ..."."""

    reason: str


type Shape = Rectangle | Polygon | Ellipsoid | Boolean | Unresolved


@dataclass(frozen=True)
class Gate:
    """The events of `parent` that are inside `shape`, or outside it if `is_complement`.

    `stored_count` is the event count that the gate's author saved. `assumption` names something that the reader
    had to assume: such a gate is resolved only if a stored count confirms it.
    """

    path: GatePath
    parent: GatePath | None
    shape: Shape
    axes: tuple[Axis, ...] = ()
    is_complement: bool = False
    in_display_units: bool = True
    stored_count: int | None = None
    assumption: str = ""

    @property
    def dependencies(self) -> tuple[GatePath, ...]:
        """The paths of the gate's parent and Boolean operands."""
        operands = self.shape.operands if isinstance(self.shape, Boolean) else ()
        parents = (self.parent,) if self.parent else ()
        return (*parents, *(operand.path for operand in operands))

    def mark_unresolved(self, reason: str) -> Gate:
        """Return a copy of the gate that is unresolved for `reason`, without axes."""
        return replace(self, shape=Unresolved(reason), axes=())


@dataclass(frozen=True)
class Matrix:
    """`coefficients` is dyes by detectors; or, if `is_inverted`, its inverse, detectors by dyes."""

    name: str
    dyes: tuple[str, ...]
    detectors: tuple[str, ...]
    coefficients: Rows
    is_inverted: bool = False


@dataclass(frozen=True)
class Strategy:
    """One sample's gates. FlowJo gates values as they are stored; Gating-ML first divides them by $PnG."""

    gates: tuple[Gate, ...] = ()
    matrices: tuple[Matrix, ...] = ()
    divides_by_gain: bool = True

    @cached_property
    def gates_by_path(self) -> dict[GatePath, Gate]:
        """The gates, keyed by path."""
        return {gate.path: gate for gate in self.gates}

    @property
    def axes(self) -> list[Axis]:
        """The distinct axes of all gates, in order of first use."""
        return list(dict.fromkeys(axis for gate in self.gates for axis in gate.axes))

    def get_unresolved_reason(self, path: GatePath) -> str | None:
        """Return why the events of the gate at `path` are unknown, or None if they are known."""
        if (gate := self.gates_by_path.get(path)) is None:
            return "is not drawn there"
        return gate.shape.reason if isinstance(gate.shape, Unresolved) else None

    def get_matrix(self, name: str | None) -> Matrix | None:
        """Return the compensation matrix `name`, or None if there is none."""
        return next((matrix for matrix in self.matrices if matrix.name == name), None)


class UnresolvableGateError(Exception):
    """One gate cannot be applied exactly. The message becomes its `Unresolved.reason`."""
