"""The parameters of each kind of scale, and the values that they may take."""

from collections.abc import Collection
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.elements import get_tag, read_number, validate_element
from halx.preprocessing.gates.model import UNBOUNDED, Interval, Scale, UnresolvableGateError

GATING_ML_SCALES = {
    "flin": ("T", "A"),
    "flog": ("T", "M"),
    "fasinh": ("T", "M", "A"),
    "logicle": ("T", "W", "M", "A"),
    "hyperlog": ("T", "W", "M", "A"),
}
FLOWJO_SCALES = GATING_ML_SCALES | {
    "linear": ("minRange", "maxRange"),
    "log": ("offset", "decades"),
    "biex": ("maxRange", "neg", "width", "pos"),
}
MAX_DECADES = 30


def read_scale(
    element: Element,
    known_scales: dict[str, tuple[str, ...]],
    bounds: Interval = UNBOUNDED,
    other_attributes: Collection[str] = (),
) -> Scale:
    """Read a transform element. `other_attributes` are allowed, and do not define the curve."""
    kind = get_tag(element)
    if kind not in known_scales:
        raise UnresolvableGateError(f'is on the unsupported scale "{kind}"')
    validate_element(element, [*known_scales[kind], *other_attributes], ["parameter"])
    parameters = {name: read_number(element, name) for name in known_scales[kind]}
    if not _is_increasing(kind, parameters):
        listing = ", ".join(f"{name}={value:g}" for name, value in parameters.items())
        raise UnresolvableGateError(f'is on a "{kind}" scale with invalid parameters ({listing})')
    return Scale(kind, tuple(parameters.items()), bounds)


def _is_increasing(kind: str, parameters: dict[str, float]) -> bool:
    """Return whether `parameters` define a strictly increasing curve."""
    match kind, tuple(parameters.values()):
        case "linear", (minimum, maximum):
            return minimum < maximum
        case "flin", (top, offset):
            return top + offset > 0
        case "log" | "flog", (reference, decades):
            return reference > 0 and decades > 0
        case "biex", (top, extra_decades, width, decades):
            has_valid_decades = 0 < decades < MAX_DECADES and extra_decades < MAX_DECADES
            return top > 0 and has_valid_decades and 1 <= -width < 100**decades
        case "fasinh", (top, decades, extra_decades):
            return top > 0 and 0 < decades < MAX_DECADES and decades + extra_decades > 0
        case _, (top, width, decades, extra_decades):
            has_valid_width = 0 <= width <= decades / 2 and (width > 0 or kind == "logicle")
            has_valid_decades = 0 < decades < MAX_DECADES and -width <= extra_decades <= decades - 2 * width
            return top > 0 and has_valid_width and has_valid_decades
    return False
