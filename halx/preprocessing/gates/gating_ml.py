"""Reading the gates of a Gating-ML 2.0 document."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.elements import (
    get_attribute,
    get_children,
    get_dimensions,
    get_only_child,
    get_tag,
    parse_number,
    read_flag,
    read_interval,
    read_number,
    read_values,
    read_vertices,
    validate_element,
)
from halx.preprocessing.gates.gating_ml_axes import DIMENSION_ATTRIBUTES, DIMENSION_CHILDREN, DocumentAxes
from halx.preprocessing.gates.model import (
    Axis,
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

COSMETIC_ATTRIBUTES = ("name", "color")
GATE_CHILDREN = {
    "RectangleGate": ("dimension",),
    "PolygonGate": ("dimension", "vertex"),
    "EllipsoidGate": ("dimension", "mean", "covarianceMatrix", "distanceSquare"),
    "QuadrantGate": ("divider", "Quadrant"),
    "BooleanGate": ("and", "or", "not"),
}


@dataclass(frozen=True)
class GateElement:
    """A top-level gate element; for a QuadrantGate, together with one of its quadrants."""

    element: Element
    quadrant: Element | None = None

    @property
    def identifier(self) -> str:
        """The `id` attribute of the quadrant or gate, or its tag if it has none."""
        element = self.element if self.quadrant is None else self.quadrant
        return get_attribute(element, "id") or get_tag(element)


def list_gate_elements(root: Element) -> list[GateElement]:
    """Return the document's gates, those of unknown kinds included."""
    sources = []
    for element in root:
        if get_tag(element).endswith("Gate") or element.find("{*}dimension") is not None:
            quadrants = [GateElement(element, quadrant) for quadrant in element.iterfind("{*}Quadrant")]
            sources += quadrants or [GateElement(element)]
    return sources


def read_gating_ml(root: Element) -> Strategy:
    """Return one gate for each distinct identifier, in document order. A gate's path ends in its identifier."""
    sources = list_gate_elements(root)
    identifier_counts = Counter(source.identifier for source in sources)
    parent_ids = {source.identifier: get_attribute(source.element, "parent_id") for source in sources}
    paths = {identifier: _build_path(identifier, parent_ids) for identifier in parent_ids}
    axes = DocumentAxes(root)
    gates = {}
    for source in sources:
        gate = Gate(paths[source.identifier], None, Unresolved(""))
        try:
            if identifier_counts[source.identifier] > 1:
                raise UnresolvableGateError("has the same id as another gate")
            if parent_id := parent_ids[source.identifier]:
                gate = replace(gate, parent=_find_path(parent_id, paths))
            shape, gate_axes = _read_gate(source, axes, paths)
            gates[gate.path] = replace(gate, shape=shape, axes=gate_axes)
        except UnresolvableGateError as error:
            gates[gate.path] = gate.mark_unresolved(str(error))
    return Strategy(tuple(gates.values()), tuple(axes.matrices.values()))


def _build_path(identifier: str, parent_ids: Mapping[str, str]) -> GatePath:
    """Return the path from the root to `identifier` along `parent_ids`, stopping at a cycle."""
    path = [identifier]
    while (parent_id := parent_ids[path[0]]) in parent_ids and parent_id not in path:
        path.insert(0, parent_id)
    return tuple(path)


def _find_path(identifier: str, paths: Mapping[str, GatePath]) -> GatePath:
    """Return `paths[identifier]`, or raise `UnresolvableGateError` if it is missing."""
    if identifier not in paths:
        raise UnresolvableGateError(f'refers to "{identifier}", which is not a gate or quadrant in the file')
    return paths[identifier]


def _read_gate(
    source: GateElement, axes: DocumentAxes, paths: Mapping[str, GatePath]
) -> tuple[Shape, tuple[Axis, ...]]:
    """Parse the shape and axes of `source`, resolving dimensions by `axes` and references by `paths`."""
    element = source.element
    kind = get_tag(element)
    if kind not in GATE_CHILDREN:
        raise UnresolvableGateError(f"is a {kind}, which Gating-ML 2.0 does not define")
    validate_element(element, ["id", "parent_id", *COSMETIC_ATTRIBUTES], GATE_CHILDREN[kind])
    if kind == "BooleanGate":
        return _read_boolean(get_only_child(element), paths), ()
    if source.quadrant is not None:
        return _read_quadrant(element, source.quadrant, axes)
    dimensions = get_dimensions(element, 2 if kind == "PolygonGate" else None)
    bound_names = ("min", "max") if kind == "RectangleGate" else ()
    for dimension in dimensions:
        validate_element(dimension, [*DIMENSION_ATTRIBUTES, *bound_names], DIMENSION_CHILDREN)
    gate_axes = tuple(map(axes.read_axis, dimensions))
    if kind == "RectangleGate":
        return Rectangle(tuple(map(read_interval, dimensions))), gate_axes
    if kind == "PolygonGate":
        return Polygon(read_vertices(element, 3)), gate_axes
    return _read_ellipsoid(element, len(dimensions)), gate_axes


def _read_ellipsoid(element: Element, dimension_count: int) -> Ellipsoid:
    """Parse the ellipsoid `element` of `dimension_count` dimensions, normalised to a distance of 1."""
    centre = read_values(get_only_child(element, "mean"), "coordinate")
    rows = [read_values(row, "entry") for row in get_children(get_only_child(element, "covarianceMatrix"))]
    if {len(centre), len(rows), *map(len, rows)} != {dimension_count}:
        raise UnresolvableGateError(
            f"has a mean or covariance that does not fit its {dimension_count} dimensions"
        )
    distance_square = read_number(get_only_child(element, "distanceSquare"), "value")
    return Ellipsoid(centre, tuple(tuple(entry * distance_square for entry in row) for row in rows))


def _read_quadrant(element: Element, quadrant: Element, axes: DocumentAxes) -> tuple[Shape, tuple[Axis, ...]]:
    """A quadrant spans, on each divider that it names, the interval between two values that holds its location."""
    dividers = {get_attribute(divider, "id"): divider for divider in element.iterfind("{*}divider")}
    validate_element(quadrant, ["id"], ["position"])
    intervals, quadrant_axes = [], []
    for position in get_children(quadrant):
        validate_element(position, ["divider_ref", "location"])
        if (reference := get_attribute(position, "divider_ref")) not in dividers:
            raise UnresolvableGateError(f'refers to "{reference}", which is not one of its dividers')
        divider = dividers[reference]
        validate_element(divider, ["id", *DIMENSION_ATTRIBUTES], [*DIMENSION_CHILDREN, "value"])
        values = [
            parse_number(value.text or "", "a divider's value") for value in divider.iterfind("{*}value")
        ]
        location = read_number(position, "location")
        lower = max((value for value in values if value <= location), default=-math.inf)
        upper = min((value for value in values if value > location), default=math.inf)
        intervals.append((lower, upper))
        quadrant_axes.append(axes.read_axis(divider))
    if not intervals:
        raise UnresolvableGateError("is a quadrant without a position")
    return Rectangle(tuple(intervals)), tuple(quadrant_axes)


def _read_boolean(element: Element, paths: Mapping[str, GatePath]) -> Boolean:
    """Parse the Boolean operator `element`, resolving its gate references by `paths`."""
    operator = get_tag(element)
    validate_element(element, children=["gateReference"])
    operands = []
    for reference in get_children(element):
        validate_element(reference, ["ref", "use-as-complement"])
        is_complement = read_flag(reference, "use-as-complement") ^ (operator == "not")
        operands.append(Operand(_find_path(get_attribute(reference, "ref"), paths), is_complement))
    if not operands or (operator == "not" and len(operands) > 1):
        raise UnresolvableGateError(f"has {len(operands)} operands in <{operator}>")
    return Boolean("or" if operator == "or" else "and", tuple(dict.fromkeys(operands)))
