"""Which points lie inside a gate's shape, in display units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from halx.numerics.arrays import BoolArray, Float64Array
from halx.numerics.kernels import compile_kernel
from halx.preprocessing.gates.model import Axis, Ellipsoid, Gate, Polygon, Rectangle, Shape
from halx.preprocessing.gates.scales import apply_scale

# Off-scale events are put this fraction of the axis inside its end, so that a gate drawn to the end
# includes them although its coordinate was rounded when it was saved.
EDGE_MARGIN = 1e-5
LINEAR_SCALES = ("linear", "flin")
# FlowJo rounds to the nearest bin on these scales, and rounds down on those that it reads from a table.
ROUNDED_SCALES = ("linear", "log")
ELLIPSE_VERTEX_COUNT = 48
OPEN_BOUND = 1e30


def convert_to_display_units(gate: Gate) -> Gate:
    """Return `gate` with its coordinates and its axes' limits in display units."""
    shape = gate.shape
    if isinstance(shape, Rectangle) and not gate.in_display_units:
        bounds = _scale_columns(gate.axes, np.transpose(shape.intervals))
        is_open = np.isinf(np.transpose(shape.intervals))
        lower, upper = np.where(is_open, np.transpose(shape.intervals), bounds).tolist()
        shape = Rectangle(tuple(zip(lower, upper, strict=True)))
    elif isinstance(shape, Polygon) and not gate.in_display_units:
        vertices = _scale_columns(gate.axes, np.array(shape.vertices))
        vertices[np.isneginf(vertices)] = 0  # FlowJo puts a vertex without a logarithm on the axis
        shape = replace(shape, vertices=tuple(map(tuple, vertices.tolist())))
    return replace(gate, shape=shape, axes=tuple(map(_convert_limits, gate.axes)), in_display_units=True)


def _scale_columns(axes: Sequence[Axis], points: Float64Array) -> Float64Array:
    """Return a copy of `points` (points, dimensions) with the scale of each of `axes` applied."""
    columns = (apply_scale(axis.scale, column.copy()) for axis, column in zip(axes, points.T, strict=True))
    return np.column_stack(list(columns))


def _convert_limits(axis: Axis) -> Axis:
    """Return `axis` with its value limits converted to display limits, which are dropped if invalid."""
    if axis.value_limits is None:
        return axis
    lower, upper = apply_scale(axis.scale, np.array(axis.value_limits)).tolist()
    is_valid = -np.inf < lower < upper < np.inf
    return replace(axis, value_limits=None, display_limits=(lower, upper) if is_valid else None)


def clip_to_plot(axis: Axis, values: Float64Array) -> Float64Array:
    """Return `values` with those beyond the plot's limits on its edge, where the gate's author saw them."""
    if axis.display_limits is None:
        return values
    lower, upper = axis.display_limits
    margin = EDGE_MARGIN * (upper - lower)
    # On a linear axis of millions, that margin would swallow a gate on small numbers, such as a sample's ID.
    is_linear = axis.scale is None or axis.scale.kind in LINEAR_SCALES
    lower_margin = EDGE_MARGIN * (abs(lower) + EDGE_MARGIN * margin) if is_linear else margin
    return values.clip(lower + lower_margin, upper - margin)


def compute_inside(gate: Gate, coordinates: Sequence[Float64Array]) -> BoolArray:
    """Return which points are inside the shape of `gate`. `coordinates` has one array per axis."""
    match gate.shape:
        case Rectangle(intervals):
            inside = np.ones(len(coordinates[0]), bool)
            for values, (lower, upper) in zip(coordinates, intervals, strict=True):
                inside &= (values >= lower) & ((values < upper) | (upper == np.inf))
            return inside
        case Ellipsoid(centre, covariance):
            offsets = np.column_stack(coordinates) - centre
            with np.errstate(invalid="ignore"):  # an infinite coordinate is outside
                return np.asarray(((offsets @ np.linalg.inv(covariance)) * offsets).sum(axis=1) <= 1)
        case Polygon(vertices, None):
            return _compute_inside_polygon(coordinates[0], coordinates[1], np.array(vertices), False)
        case Polygon(vertices, int(resolution)):
            offsets = np.array(
                [0.5 * bool(axis.scale and axis.scale.kind in ROUNDED_SCALES) for axis in gate.axes]
            )
            x, y = (
                np.floor(values * resolution + offset).clip(0, resolution - 1)
                for values, offset in zip(coordinates, offsets, strict=True)
            )
            return _compute_inside_polygon(x, y, np.floor(np.array(vertices) * resolution + offsets), True)
    raise TypeError(f"{gate.shape} has no geometry")


@compile_kernel(nogil=True, error_model="numpy")
def _compute_inside_polygon(
    x: Float64Array, y: Float64Array, vertices: Float64Array, includes_boundary: bool
) -> BoolArray:
    """Apply the even-odd rule one edge at a time over all the points, which needs no branch."""
    inside = np.zeros(len(x), np.bool_)
    on_boundary = np.zeros(len(x), np.bool_)
    for index in range(len(vertices)):
        (x0, y0), (x1, y1) = vertices[index - 1], vertices[index]
        if y0 > y1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        left, right = min(x0, x1), max(x0, x1)
        for row in range(len(x)):
            side = (x1 - x0) * (y[row] - y0) - (x[row] - x0) * (y1 - y0)
            inside[row] ^= (y0 <= y[row]) & (y[row] < y1) & (side > 0)
            in_bounding_box = (y0 <= y[row]) & (y[row] <= y1) & (left <= x[row]) & (x[row] <= right)
            on_boundary[row] |= in_bounding_box & (side == 0)
    return inside | on_boundary if includes_boundary else inside


def compute_outline(shape: Shape) -> Float64Array:
    """Return the vertices of `shape` on its first two axes, as vertices by 2. A Boolean gate has none."""
    match shape:
        case Polygon(vertices):
            return np.array(vertices)
        case Ellipsoid(centre, covariance) if len(centre) > 1:
            angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTEX_COUNT, endpoint=False)
            factor = np.linalg.cholesky(np.array(covariance)[:2, :2])
            return np.column_stack([np.cos(angles), np.sin(angles)]) @ factor.T + centre[:2]
        case Rectangle(intervals):
            bounds = np.clip([*intervals, (-np.inf, np.inf)][:2], -OPEN_BOUND, OPEN_BOUND)
            (left, right), (bottom, top) = bounds
            return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    return np.empty((0, 2))
