"""Write a sorting strategy as a Gating-ML 2.0 file that includes its compensation and transforms."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from halx.cohort.panel import LOGICLE_DECADES, Marker
from halx.io.atomic import write_atomically
from halx.io.formats import EventFileHeader
from halx.populations.sorting.strategy import SortingStrategy
from halx.preprocessing.preparation import Preparation

NAMESPACE_ATTRIBUTES = {
    "xmlns:gating": "http://www.isac-net.org/std/Gating-ML/v2.0/gating",
    "xmlns:transforms": "http://www.isac-net.org/std/Gating-ML/v2.0/transformations",
    "xmlns:data-type": "http://www.isac-net.org/std/Gating-ML/v2.0/datatypes",
}
MATRIX_ID = "spillover"
ARCSINH_DECADES = (
    4.0  # only a scale factor: Gating-ML's arcsinh is the standard one divided by this many decades
)


class DetectorSetup(NamedTuple):
    """A file's `channels` by marker name, and the spillover `matrix` that is applied to its `spillover_channels`."""

    channels: dict[str, str]
    spillover_channels: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...]

    @classmethod
    def from_header(cls, header: EventFileHeader, preparation: Preparation) -> Self:
        """Return the setup that `preparation` selects for the file with `header`."""
        columns = preparation.locate_columns(header)[0]
        return cls(
            {marker: header.channels[column] for marker, column in columns.markers.items()},
            tuple(header.channels[column] for column in columns.spillover_columns),
            columns.spillover.matrix if columns.spillover else (),
        )


def build_gate_ids(stem: str, gate_count: int) -> list[str]:
    """Return the XML ids of the `gate_count` gates in the files named `stem`."""
    return [f"sort_{stem.replace('+', 'pos')}_{step_number}" for step_number in range(1, gate_count + 1)]


def write_gating_ml(
    path: Path,
    strategy: SortingStrategy,
    markers: Mapping[str, Marker],
    detectors: DetectorSetup,
    description: str,
) -> None:
    """Write `strategy` to `path` as a chain of polygon gates, of which the last contains the population.

    `markers` has the transforms by marker name, and `detectors` the channels and the spillover matrix.
    """
    root = Element("gating:Gating-ML", NAMESPACE_ATTRIBUTES)
    SubElement(SubElement(root, "data-type:custom_info"), "description").text = _sanitise_text(description)
    scale_factors = {
        index: _add_transform(root, f"scale_{index}", markers[strategy.markers[index]])
        for index in strategy.list_marker_indices()
    }
    if detectors.matrix:
        _add_matrix(root, detectors)
    gate_ids = build_gate_ids(path.name.partition(".")[0], len(strategy.steps))
    for step, gate_id, parent_id in zip(strategy.steps, gate_ids, ["", *gate_ids], strict=False):
        gate = _add_element(root, "gating:PolygonGate", {"id": gate_id, "parent_id": parent_id})
        for index in (step.x, step.y):
            transform_id = "" if scale_factors[index] is None else f"scale_{index}"
            _add_dimension(gate, detectors.channels[strategy.markers[index]], transform_id, detectors)
        for coordinates in step.vertices.tolist():
            vertex = _add_element(gate, "gating:vertex", {})
            for index, coordinate in zip((step.x, step.y), coordinates, strict=True):
                value = coordinate / (scale_factors[index] or 1)
                SubElement(vertex, "gating:coordinate", {"data-type:value": repr(value)})
    indent(root)
    with write_atomically(path) as temporary_path:
        ElementTree(root).write(temporary_path, "utf-8", xml_declaration=True)


def _add_dimension(gate: Element, channel: str, transform_id: str, detectors: DetectorSetup) -> None:
    """Add `channel` to `gate` as an axis, which is compensated if the matrix of `detectors` includes it."""
    is_compensated = channel in detectors.spillover_channels
    references = {
        "compensation-ref": MATRIX_ID if is_compensated else "uncompensated",
        "transformation-ref": transform_id,
    }
    dimension = _add_element(gate, "gating:dimension", references)
    _add_channels(dimension, [f"Comp-{channel}" if is_compensated else channel])


def _add_transform(root: Element, transform_id: str, marker: Marker) -> float | None:
    """Add the transform of `marker` to `root`, and return halx's value at Gating-ML's 1; None if it has none."""
    if marker.transform == "none":
        return None
    if marker.transform == "logicle":
        tag = "transforms:logicle"
        scale_factor = LOGICLE_DECADES
        parameters = {"T": marker.logicle_t, "W": marker.logicle_w, "M": LOGICLE_DECADES}
    else:
        tag = "transforms:fasinh"
        scale_factor = ARCSINH_DECADES * math.log(10)
        parameters = {"T": marker.cofactor * math.sinh(scale_factor), "M": ARCSINH_DECADES}
    transformation = _add_element(root, "transforms:transformation", {"id": transform_id})
    _add_element(transformation, tag, parameters | {"A": 0})
    return scale_factor


def _add_matrix(root: Element, detectors: DetectorSetup) -> None:
    """Add the spillover matrix of `detectors` to `root`."""
    matrix = _add_element(root, "transforms:spectrumMatrix", {"id": MATRIX_ID})
    fluorochromes = [f"Comp-{channel}" for channel in detectors.spillover_channels]
    _add_channels(_add_element(matrix, "transforms:fluorochromes", {}), fluorochromes)
    _add_channels(_add_element(matrix, "transforms:detectors", {}), detectors.spillover_channels)
    for row in detectors.matrix:
        spectrum = _add_element(matrix, "transforms:spectrum", {})
        for coefficient in row:
            _add_element(spectrum, "transforms:coefficient", {"value": coefficient})


def _add_channels(parent: Element, channels: Sequence[str]) -> None:
    """Add an `fcs-dimension` element to `parent` for each of `channels`."""
    for channel in channels:
        _add_element(parent, "data-type:fcs-dimension", {"name": channel})


def _add_element(parent: Element, tag: str, attributes: Mapping[str, object]) -> Element:
    """Add and return a child of `parent`, with the non-empty `attributes` in the namespace of `tag`."""
    namespace = tag.partition(":")[0]
    qualified_attributes = {
        f"{namespace}:{key}": _sanitise_text(str(value)) for key, value in attributes.items() if value != ""
    }
    return SubElement(parent, tag, qualified_attributes)


def _sanitise_text(text: str) -> str:
    """Replace the control characters in `text`, which XML cannot represent, with spaces."""
    return re.sub(r"[\x00-\x1f]", " ", text)
