"""What a parameter's name means in one sample of a FlowJo workspace: its channel, matrix, gain and scale."""

from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element

from halx.preprocessing.gates.channels import is_time_channel
from halx.preprocessing.gates.elements import (
    get_attribute,
    get_only_child,
    read_flag,
    read_number,
    validate_element,
)
from halx.preprocessing.gates.model import Axis, Matrix, UnresolvableGateError
from halx.preprocessing.gates.scale_parameters import FLOWJO_SCALES, read_scale

DISPLAY_LIMITS = (0.0, 1.0)
# FlowJo also writes `maxRange` and `W` on ArcSinh scales, which do not use them.
OTHER_SCALE_ATTRIBUTES = ("length", "gain", "maxRange", "W")
MATRIX_ATTRIBUTES = (
    *("prefix", "suffix", "spectral", "weightOptAlgorithmType"),
    *("id", "name", "editable", "color", "version", "status", "matrixType"),
)


class ParsedAxis(NamedTuple):
    """An `axis`, with the `assumption` made in parsing it ("" if none)."""

    axis: Axis
    assumption: str


class SampleAxes:
    """The axes of the workspace element `sample`. `time_step` is the file's $TIMESTEP, in seconds."""

    def __init__(self, sample: Element, time_step: float) -> None:
        self._sample = sample
        self._time_step = time_step
        self._matrix_element = sample.find("{*}spilloverMatrix")
        self._scale_elements = {
            get_attribute(parameter, "name"): scale
            for scale in sample.iterfind("Transformations/*")
            for parameter in scale
        }
        self._derived_names = {element.get("name") for element in sample.iterfind(".//DerivedParameter")}

    def read_axis(self, name: str, needs_scale: bool) -> ParsedAxis:
        """Return the axis of the parameter `name`. Only a rectangle can do without a scale."""
        if name in self._derived_names:
            raise UnresolvableGateError(f'is on the derived parameter "{name}", which only FlowJo computes')
        dye = self._dyes_by_parameter.get(name)
        channel = dye or name
        matrix_name = self.matrix.name if dye else None
        default_gain = self._time_step if is_time_channel(channel) else 1.0
        element = self._scale_elements.get(name, self._scale_elements.get(channel))
        assumption = ""
        if needs_scale and name not in self._scale_elements:
            assumption = f'is on "{name}", for which the workspace has no scale'
        if element is None:
            return ParsedAxis(Axis(channel, matrix_name, gain=default_gain), assumption)
        gain = read_number(element, "gain", default_gain)
        if gain != 1 and not is_time_channel(channel):
            assumption = f'is on "{name}", whose scale has a gain of {gain:g}'
        try:
            scale = read_scale(element, FLOWJO_SCALES, other_attributes=OTHER_SCALE_ATTRIBUTES)
        except UnresolvableGateError as error:
            if needs_scale:
                raise
            return ParsedAxis(Axis(channel, matrix_name, gain=gain), str(error))
        return ParsedAxis(Axis(channel, matrix_name, scale, gain, display_limits=DISPLAY_LIMITS), assumption)

    @cached_property
    def _dyes_by_parameter(self) -> dict[str, str]:
        """The matrix's rows by the names of their compensated parameters, such as "Comp-PE-A"."""
        if self._matrix_element is None:
            return {}
        prefix = self._matrix_element.get("prefix", "Comp-")
        suffix = self._matrix_element.get("suffix", "")
        dyes_by_parameter = {}
        for row in self._matrix_element.iterfind("{*}spillover"):
            dye = get_attribute(row, "parameter")
            dyes_by_parameter[prefix + dye + suffix] = dye
            if (custom_name := row.get("userProvidedCompInfix", dye)) != dye:
                dyes_by_parameter[custom_name] = dye
        return dyes_by_parameter

    @cached_property
    def matrix(self) -> Matrix:
        """The sample's compensation matrix; raises `UnresolvableGateError` if unsupported or incomplete."""
        element = get_only_child(self._sample, "spilloverMatrix")
        validate_element(element, MATRIX_ATTRIBUTES, ["parameters", "spillover"])
        algorithm = element.get("weightOptAlgorithmType", "OLS")
        if read_flag(element, "spectral") and algorithm != "OLS":
            raise UnresolvableGateError(f'is unmixed by "{algorithm}", and only OLS is supported')
        rows = element.findall("{*}spillover")
        coefficients = [
            {get_attribute(cell, "parameter"): read_number(cell, "value") for cell in row} for row in rows
        ]
        detectors = tuple(coefficients[0])
        if len(detectors) < len(rows) or any(row.keys() != set(detectors) for row in coefficients):
            raise UnresolvableGateError("is compensated by a matrix with missing coefficients")
        return Matrix(
            name=element.get("name") or "unnamed",
            dyes=tuple(get_attribute(row, "parameter") for row in rows),
            detectors=detectors,
            coefficients=tuple(tuple(row[detector] for detector in detectors) for row in coefficients),
        )
