"""The transformations and matrices that a Gating-ML 2.0 dimension refers to."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.elements import (
    get_attribute,
    get_only_child,
    get_tag,
    read_channel_names,
    read_flag,
    read_interval,
    read_number,
    read_values,
    validate_element,
)
from halx.preprocessing.gates.model import FILE_MATRIX, Axis, Interval, Matrix, Ratio, UnresolvableGateError
from halx.preprocessing.gates.scale_parameters import GATING_ML_SCALES, read_scale

DIMENSION_ATTRIBUTES = ("compensation-ref", "transformation-ref")
DIMENSION_CHILDREN = ("fcs-dimension", "new-dimension")


class DocumentAxes:
    """Reads a definition of the document `root` only when a gate uses it. `matrices` are those read so far."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self.matrices: dict[str, Matrix] = {}

    def read_axis(self, dimension: Element) -> Axis:
        """Return the axis of a `dimension` or `divider` element."""
        if (channel_count := len(read_channel_names(dimension))) == 1:
            axis = Axis(read_channel_names(dimension)[0])
        elif channel_count:
            raise UnresolvableGateError(f"has a dimension with {channel_count} channels")
        else:
            axis = self._read_ratio(get_only_child(dimension, "new-dimension"))
        if reference := get_attribute(dimension, "transformation-ref"):
            element, bounds = self._read_transformation(reference)
            axis = replace(axis, scale=read_scale(element, GATING_ML_SCALES, bounds))
        matrix_name = get_attribute(dimension, "compensation-ref")
        if matrix_name in ("", "uncompensated"):
            return axis
        if matrix_name != FILE_MATRIX and matrix_name not in self.matrices:
            self.matrices[matrix_name] = self._read_matrix(matrix_name)
        return replace(axis, matrix=matrix_name)

    def _find_definition(self, tag: str, identifier: str) -> Element:
        """Return the only top-level `tag` element with the id `identifier`, or raise `UnresolvableGateError`."""
        elements = self._root.iterfind(f"{{*}}{tag}")
        matches = [element for element in elements if get_attribute(element, "id") == identifier]
        if len(matches) != 1:
            raise UnresolvableGateError(
                f'refers to the {tag} "{identifier}", which is defined {len(matches)} times'
            )
        return matches[0]

    def _read_transformation(self, identifier: str) -> tuple[Element, Interval]:
        """Return the function element and the bounds of the transformation `identifier`."""
        element = self._find_definition("transformation", identifier)
        function = get_only_child(element)
        validate_element(element, ["id", "boundMin", "boundMax"], [get_tag(function)])
        return function, read_interval(element, "boundMin", "boundMax")

    def _read_ratio(self, dimension: Element) -> Axis:
        """Parse the new dimension `dimension` as an axis that is a ratio of two channels."""
        validate_element(dimension, ["transformation-ref"])
        element, bounds = self._read_transformation(get_attribute(dimension, "transformation-ref"))
        channels = read_channel_names(element)
        if get_tag(element) != "fratio" or len(channels) != 2:
            raise UnresolvableGateError("is on a new dimension that is not a ratio of 2 channels")
        validate_element(element, ["A", "B", "C"], ["fcs-dimension"])
        a, b, c = (read_number(element, name) for name in "ABC")
        return Axis(channels[0], ratio=Ratio(channels[1], a, b, c, bounds))

    def _read_matrix(self, identifier: str) -> Matrix:
        """Parse the spectrum matrix `identifier`, and validate its shape."""
        element = self._find_definition("spectrumMatrix", identifier)
        validate_element(
            element, ["id", "matrix-inverted-already"], ["fluorochromes", "detectors", "spectrum"]
        )
        dyes = read_channel_names(get_only_child(element, "fluorochromes"))
        detectors = read_channel_names(get_only_child(element, "detectors"))
        rows = tuple(read_values(row, "coefficient") for row in element.iterfind("{*}spectrum"))
        is_inverted = read_flag(element, "matrix-inverted-already")
        row_names, column_names = (detectors, dyes) if is_inverted else (dyes, detectors)
        if not 0 < len(dyes) <= len(detectors) or list(map(len, rows)) != [len(column_names)] * len(
            row_names
        ):
            raise UnresolvableGateError(
                f'is compensated by "{identifier}", whose coefficients do not fit its fluorochromes and detectors'
            )
        return Matrix(identifier, dyes, detectors, rows, is_inverted)
