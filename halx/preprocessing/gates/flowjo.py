"""Reading one sample's gates from a FlowJo 10 workspace."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.elements import (
    get_attribute,
    get_dimensions,
    get_only_child,
    get_tag,
    read_channel_names,
    read_flag,
    read_interval,
    read_number,
    read_vertices,
    validate_element,
)
from halx.preprocessing.gates.flowjo_axes import ParsedAxis, SampleAxes
from halx.preprocessing.gates.model import (
    Boolean,
    Ellipsoid,
    Gate,
    GatePath,
    Operand,
    Polygon,
    Rectangle,
    Shape,
    Strategy,
    UnresolvableGateError,
    Unresolved,
)

BOOLEAN_NODES = ("AndNode", "OrNode", "NotNode")
SHAPE_CHILDREN = {
    "RectangleGate": ("dimension",),
    "PolygonGate": ("dimension", "vertex"),
    "EllipsoidGate": ("dimension", "foci", "edge"),
}
COSMETIC_ATTRIBUTES = (
    *("id", "parent_id", "quadId", "userDefined"),
    *("annoOffsetX", "annoOffsetY", "tint", "isTinted", "lineWeight"),
)
INACTIVE_AT_ZERO = ("percentX", "percentY", "magnetic")
# An ellipse's `distance` repeats what its `edge` gives.
SHAPE_ATTRIBUTES = ("eventsInside", "gateResolution", "distance", *INACTIVE_AT_ZERO, *COSMETIC_ATTRIBUTES)
ELLIPSE_AXIS_LENGTH = 256


def read_workspace_strategy(sample: Element, time_step: float) -> Strategy:
    """Return the gates of the workspace element `sample`, whose file has `time_step` as its $TIMESTEP."""
    axes = SampleAxes(sample, time_step)
    nodes = list(_iterate_nodes(sample.find("SampleNode"), ()))
    path_counts = Counter(path for path, _ in nodes)
    gates = {}
    for path, node in nodes:
        count = node.get("count", "")  # -1 where FlowJo has not computed it
        gate = Gate(
            path,
            parent=path[:-1] or None,
            shape=Unresolved("has the same name as another gate under its parent"),
            stored_count=int(count) if count.isdecimal() else None,
        )
        try:
            gates[path] = gate if path_counts[path] > 1 else _read_node(gate, node, axes, path_counts)
        except UnresolvableGateError as error:
            gates[path] = gate.mark_unresolved(str(error))
    is_compensated = any(axis.matrix for gate in gates.values() for axis in gate.axes)
    return Strategy(tuple(gates.values()), (axes.matrix,) if is_compensated else (), divides_by_gain=False)


def _iterate_nodes(node: Element | None, path: GatePath) -> Iterator[tuple[GatePath, Element]]:
    """Yield the path and element of each population below `node`, whose path is `path`, in pre-order."""
    for child in () if node is None else node.iterfind("Subpopulations/*"):
        if get_tag(child) != "Statistic":
            child_path = (*path, child.get("name") or get_tag(child))
            yield child_path, child
            yield from _iterate_nodes(child, child_path)


def _read_node(gate: Gate, node: Element, axes: SampleAxes, paths: Collection[GatePath]) -> Gate:
    """Return `gate` with the shape and axes of `node`."""
    kind = get_tag(node)
    if kind in BOOLEAN_NODES:
        return replace(gate, shape=_read_boolean(node, gate.path, paths))
    if kind != "Population":
        raise UnresolvableGateError(f"is a {kind}, which only FlowJo computes")
    element = get_only_child(get_only_child(node, "Gate"))
    shape = _read_shape(element)
    is_rectangle = isinstance(shape, Rectangle)
    dimensions = get_dimensions(element, None if is_rectangle else 2)
    parsed_axes = [_read_dimension(dimension, axes, is_rectangle) for dimension in dimensions]
    if any(parsed_axis.axis.scale is None for parsed_axis in parsed_axes):
        if isinstance(shape, Ellipsoid):
            raise UnresolvableGateError("is an ellipse on an axis for which the workspace has no scale")
        if isinstance(shape, Polygon):
            shape = replace(shape, resolution=None)
    return replace(
        gate,
        shape=shape,
        axes=tuple(parsed_axis.axis for parsed_axis in parsed_axes),
        is_complement=not read_flag(element, "eventsInside", default=True),
        in_display_units=isinstance(shape, Ellipsoid),
        assumption=next(
            (parsed_axis.assumption for parsed_axis in parsed_axes if parsed_axis.assumption), ""
        ),
    )


def _read_dimension(dimension: Element, axes: SampleAxes, is_rectangle: bool) -> ParsedAxis:
    """Validate `dimension` and parse its axis from `axes`; a scale is required unless `is_rectangle`."""
    # `yRatio` is the height at which a histogram's range gate is drawn.
    validate_element(dimension, ["min", "max", "yRatio"] if is_rectangle else [], ["fcs-dimension"])
    get_only_child(dimension)
    return axes.read_axis(read_channel_names(dimension)[0], needs_scale=not is_rectangle)


def _read_shape(element: Element) -> Shape:
    """Parse the gate `element` as a rectangle, polygon or ellipse, or raise `UnresolvableGateError`."""
    kind = get_tag(element)
    if kind not in SHAPE_CHILDREN:
        raise UnresolvableGateError(
            f"is a {kind}. Redraw it as a rectangle, polygon, ellipse or plain quadrant"
        )
    validate_element(element, SHAPE_ATTRIBUTES, SHAPE_CHILDREN[kind])
    for name in INACTIVE_AT_ZERO:
        if read_number(element, name, 0):
            raise UnresolvableGateError(
                f'has the unsupported setting {name}="{get_attribute(element, name)}"'
            )
    if kind == "RectangleGate":
        return Rectangle(tuple(map(read_interval, get_dimensions(element))))
    if kind == "PolygonGate":
        resolution = int(read_number(element, "gateResolution", 0))
        return Polygon(read_vertices(element, 3), resolution if resolution > 0 else None)
    return _read_ellipse(element)


def _read_ellipse(element: Element) -> Ellipsoid:
    """FlowJo stores two foci and the four ends of the axes, on a display of 256 by 256 units."""
    (x1, y1), (x2, y2), *_ = read_vertices(get_only_child(element, "foci"), 2)
    centre = ((x1 + x2) / 2, (y1 + y2) / 2)
    edge_points = read_vertices(get_only_child(element, "edge"), 4)
    semi_major = max(math.dist(*pair) for pair in combinations(edge_points, 2)) / 2
    focus_x, focus_y = x1 - centre[0], y1 - centre[1]
    # The stored ends of the minor axis are imprecise, so its length comes from the foci.
    minor_variance = semi_major**2 - focus_x**2 - focus_y**2
    if minor_variance <= 0:
        raise UnresolvableGateError("is an ellipse whose foci are outside its edge")
    covariance = (
        (minor_variance + focus_x**2, focus_x * focus_y),
        (focus_x * focus_y, minor_variance + focus_y**2),
    )
    return Ellipsoid(
        tuple(value / ELLIPSE_AXIS_LENGTH for value in centre),
        tuple(tuple(value / ELLIPSE_AXIS_LENGTH**2 for value in row) for row in covariance),
    )


def _read_boolean(node: Element, path: GatePath, paths: Collection[GatePath]) -> Boolean:
    """A NotNode also holds a copy of its operand's gate, which may be out of date and is not read."""
    kind = get_tag(node)
    dependents = node.findall("Dependents/*")
    if not dependents or (kind == "NotNode" and len(dependents) > 1):
        raise UnresolvableGateError(f"is a {kind} with {len(dependents)} operands")
    operands = []
    for dependent in dependents:
        validate_element(dependent, ["name"])
        operand_path = _find_operand(dependent.get("name", ""), path[:-1], paths)
        operands.append(Operand(operand_path, is_complement=kind == "NotNode"))
    return Boolean("or" if kind == "OrNode" else "and", tuple(operands))


def _find_operand(reference: str, parent: GatePath, paths: Collection[GatePath]) -> GatePath:
    """Compare whole joined paths, since a slash in `reference` may be part of a gate's name."""
    matches = [path for path in paths if reference in ("/".join(path), "/" + "/".join(path))]
    matches = matches or [path for path in paths if path == (*parent, reference)]
    if len(matches) != 1:
        raise UnresolvableGateError(f'refers to "{reference}", which is the path of {len(matches)} gates')
    return matches[0]
