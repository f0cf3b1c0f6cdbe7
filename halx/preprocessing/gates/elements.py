"""Reading XML elements against allow-lists, so that nothing that could change membership is ignored."""

import math
from collections.abc import Collection
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.model import Interval, Rows, UnresolvableGateError

CUSTOM_INFO_TAGS = ("custom_info", "custom-info")  # the standard's spelling, and Floreada's


def get_tag(element: Element) -> str:
    """Return the tag without its namespace."""
    return element.tag.rpartition("}")[2]


def get_attributes(element: Element) -> dict[str, str]:
    """Return the attributes by their names without namespaces."""
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}


def get_attribute(element: Element, name: str) -> str:
    """Return the attribute `name` of `element`, or "" if it is missing."""
    return get_attributes(element).get(name, "")


def get_children(element: Element) -> list[Element]:
    """Return the child elements, except vendors' annotations."""
    return [child for child in element if get_tag(child) not in CUSTOM_INFO_TAGS]


def get_only_child(element: Element, tag: str | None = None) -> Element:
    """Return the single child, or the single child with `tag`."""
    children = [child for child in get_children(element) if tag in (None, get_tag(child))]
    if len(children) != 1:
        raise UnresolvableGateError(
            f"has {len(children)} {tag or 'child'} elements in <{get_tag(element)}>, where 1 is expected"
        )
    return children[0]


def validate_element(
    element: Element, attributes: Collection[str] = (), children: Collection[str] = ()
) -> None:
    """Raise unless all the element's attributes and child tags are among `attributes` and `children`."""
    for name, value in get_attributes(element).items():
        if name not in attributes:
            raise UnresolvableGateError(
                f'has the unsupported attribute {name}="{value}" on <{get_tag(element)}>'
            )
    for child in get_children(element):
        if get_tag(child) not in children:
            raise UnresolvableGateError(
                f"has the unsupported element <{get_tag(child)}> in <{get_tag(element)}>"
            )


def parse_number(text: str, description: str, allow_infinite: bool = False) -> float:
    """Parse `text` as a float, finite unless `allow_infinite`; `description` names it in the error."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number) or (math.isinf(number) and not allow_infinite):
        raise UnresolvableGateError(f'has "{text}" as {description}, where a number is expected')
    return number


def read_number(element: Element, name: str, default: float | None = None) -> float:
    """Return the attribute `name`, which is required unless there is a `default`."""
    attributes = get_attributes(element)
    if name not in attributes and default is not None:
        return default
    description = f"{name} of <{get_tag(element)}>"
    is_bound = default is not None and math.isinf(default)
    return parse_number(attributes.get(name, ""), description, allow_infinite=is_bound)


def read_flag(element: Element, name: str, default: bool = False) -> bool:
    """Parse the Boolean attribute `name` of `element`, or return `default` if it is missing."""
    text = get_attributes(element).get(name, str(default)).strip().lower()
    if text not in ("true", "1", "false", "0"):
        raise UnresolvableGateError(f'has {name}="{text}", where true or false is expected')
    return text in ("true", "1")


def read_interval(element: Element, lower_name: str = "min", upper_name: str = "max") -> Interval:
    """Read the attributes `lower_name` and `upper_name` of `element`; a missing bound is infinite."""
    return read_number(element, lower_name, -math.inf), read_number(element, upper_name, math.inf)


def read_values(element: Element, tag: str) -> tuple[float, ...]:
    """Return the `value` attribute of each child, all of which must have `tag`."""
    validate_element(element, children=[tag])
    for child in get_children(element):
        validate_element(child, ["value"])
    return tuple(read_number(child, "value") for child in get_children(element))


def read_vertices(element: Element, min_count: int) -> Rows:
    """Return the two coordinates of each `vertex` child."""
    vertices = tuple(read_values(vertex, "coordinate") for vertex in element.iterfind("{*}vertex"))
    if len(vertices) < min_count or any(len(vertex) != 2 for vertex in vertices):
        raise UnresolvableGateError(f"needs at least {min_count} vertices with 2 coordinates each")
    return vertices


def read_channel_names(element: Element) -> tuple[str, ...]:
    """Return the name of each `fcs-dimension` child."""
    dimensions = element.findall("{*}fcs-dimension")
    for dimension in dimensions:
        validate_element(dimension, ["name"])
    return tuple(get_attribute(dimension, "name") for dimension in dimensions)


def get_dimensions(element: Element, expected_count: int | None = None) -> list[Element]:
    """Return the dimensions of `element`, which must be at least one, and `expected_count` if set."""
    dimensions = element.findall("{*}dimension")
    if not dimensions or expected_count not in (None, len(dimensions)):
        raise UnresolvableGateError(f"has {len(dimensions)} dimensions in <{get_tag(element)}>")
    return dimensions
