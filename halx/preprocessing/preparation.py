"""The settings that turn a file's values into the methods' input. A model stores them, to apply to new files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, cast

from halx.cohort.channel_kinds import COMPENSATED_CHANNEL_PATTERN
from halx.cohort.channel_matching import ChannelIndex, get_channel_index
from halx.cohort.panel import Marker, read_panel
from halx.cohort.pregates import LAB_GATE_KEY, Pregate, find_gate_columns
from halx.cohort.spillover import Spillover, has_spillover_matrix, parse_header_spillover, read_spillover
from halx.errors import HalxError, raise_if_problems
from halx.io.archive import read_metadata
from halx.io.formats import EventFileHeader

GATE_MATRICES = "gates"  # a value of `compensation`: each file gets its matrix from the lab's gates
RAW_VALUE_PREGATES = ("beads", "dead", "cd45")  # their automatic bounds assume untransformed values


class StoredMarker(TypedDict):
    """A `Marker` as JSON."""

    name: str
    channel: str
    role: str
    transform: str
    cofactor: float
    logicle_t: float
    logicle_w: float
    also_named: str


class StoredSpillover(TypedDict):
    """A `Spillover` as JSON."""

    channels: list[str]
    matrix: list[list[float]]


class StoredPregate(TypedDict):
    """A `Pregate` as JSON."""

    gate: str
    channel: str
    low: float | None
    high: float | None


class StoredPreparation(TypedDict):
    """A `Preparation` as JSON."""

    markers: list[StoredMarker]
    compensation: str | StoredSpillover | None
    pregates: list[StoredPregate]


@dataclass
class ColumnMapping:
    """One file's column indices for the markers, each pre-gate's channels and the spillover matrix's channels."""

    markers: dict[str, int] = field(default_factory=dict)
    gates: list[dict[str, int]] = field(
        default_factory=list
    )  # for each pre-gate, by the channel's role in it
    spillover_columns: tuple[int, ...] = ()
    spillover: Spillover | None = None  # the matrix to apply, if any
    is_compensated: bool = False  # the markers' channel names show that the file is compensated already


@dataclass(frozen=True)
class Preparation:
    """The markers with their transforms, the compensation and the pre-gates.

    `compensation` is "file", "none", a matrix, GATE_MATRICES, or None if the config does not set it.
    `matrices_by_file` is used with GATE_MATRICES. It belongs to one cohort, so a model does not store it.
    """

    markers: tuple[Marker, ...]
    compensation: str | Spillover | None = None
    pregates: tuple[Pregate, ...] = ()
    matrices_by_file: tuple[tuple[Path, Spillover], ...] = ()

    @property
    def lab_pregate_names(self) -> list[str]:
        """The names of the lab's gates that are used as pre-gates."""
        return [pregate.channel for pregate in self.pregates if pregate.gate == LAB_GATE_KEY]

    @classmethod
    def from_config(cls, panel: Sequence[Marker], config: Mapping[str, Any]) -> Preparation:
        """Combine the markers of `panel` that are not ignored with the `compensation` and `pregates` of `config`.

        A spillover matrix's path is not resolved against the config file here.
        """
        compensation = config.get("compensation")
        if compensation is not None and compensation not in ("file", "none"):
            if not Path(compensation).is_file():
                raise HalxError(
                    f'compensation is "{compensation}", which is not file, none or an existing file.'
                )
            compensation = read_spillover(Path(compensation))
        markers = tuple(marker for marker in panel if marker.role != "ignore")
        pregates = tuple(Pregate.from_config(entry) for entry in config.get("pregates") or ())
        if all(marker.transform == "none" for marker in markers):
            raise_if_problems(
                f'pregates: "{pregate.gate}" finds its range in raw values, but the panel says that these are '
                "transformed already. Give it low or high."
                for pregate in pregates
                if pregate.is_automatic and pregate.gate in RAW_VALUE_PREGATES
            )
        return cls(markers, compensation, pregates)

    def select_roles(self, *roles: str) -> Preparation:
        """Return a copy with only the markers that have one of `roles`, so that a change to another reruns nothing."""
        return replace(self, markers=tuple(marker for marker in self.markers if marker.role in roles))

    def to_dict(self) -> StoredPreparation:
        """Return the preparation in a form that JSON can store, without `matrices_by_file`."""
        compensation: str | StoredSpillover | None
        if isinstance(self.compensation, Spillover):
            compensation = {
                "channels": list(self.compensation.channels),
                "matrix": [list(row) for row in self.compensation.matrix],
            }
        else:
            compensation = self.compensation
        return {
            "markers": [cast(StoredMarker, asdict(marker)) for marker in self.markers],
            "compensation": compensation,
            "pregates": [cast(StoredPregate, asdict(pregate)) for pregate in self.pregates],
        }

    @classmethod
    def from_dict(cls, stored: StoredPreparation) -> Preparation:
        """Return the preparation that `to_dict` stored as `stored`."""
        stored_compensation = stored["compensation"]
        compensation: str | Spillover | None
        if isinstance(stored_compensation, dict):
            matrix = tuple(tuple(row) for row in stored_compensation["matrix"])
            compensation = Spillover(tuple(stored_compensation["channels"]), matrix)
        else:
            compensation = stored_compensation
        return cls(
            tuple(Marker(**marker) for marker in stored["markers"]),
            compensation,
            tuple(Pregate(**pregate) for pregate in stored["pregates"]),
        )

    def locate_columns(self, header: EventFileHeader) -> tuple[ColumnMapping, list[str]]:
        """Return the required columns of the file with this `header`, and a message for each problem with them."""
        channel_index = get_channel_index(header)
        marker_columns, problems = self._locate_markers(channel_index)
        mapping = ColumnMapping(marker_columns)
        type_columns = tuple(
            marker_columns[marker.name]
            for marker in self.select_roles("type").markers
            if marker.name in marker_columns
        )
        for pregate in self.pregates:
            try:
                mapping.gates.append(find_gate_columns(pregate, channel_index, type_columns))
            except HalxError as error:
                problems.append(str(error))
        mapping.is_compensated = any(
            COMPENSATED_CHANNEL_PATTERN.fullmatch(channel_index.channels[column])
            for column in marker_columns.values()
        )
        try:
            spillover = None if mapping.is_compensated else self.select_spillover(header)
            if spillover and spillover.has_spillover:
                mapping.spillover_columns = spillover.find_columns(channel_index)
                mapping.spillover = spillover
        except HalxError as error:
            problems.append(str(error))
        return mapping, problems

    def _locate_markers(self, channel_index: ChannelIndex) -> tuple[dict[str, int], list[str]]:
        """Return each marker's column by name, and a message for each that is missing or repeats a column."""
        marker_columns: dict[str, int] = {}
        problems = []
        for marker in self.markers:
            try:
                column = channel_index.find_column(marker.name, marker.channel)
            except HalxError as error:
                problems.append(f"marker {error}")
                continue
            duplicates = [name for name, other_column in marker_columns.items() if other_column == column]
            if duplicates:
                description = channel_index.describe_column(column)
                problems.append(f'markers "{duplicates[0]}" and "{marker.name}" are both {description}')
            marker_columns[marker.name] = column
        return marker_columns, problems

    def select_spillover(self, header: EventFileHeader) -> Spillover | None:
        """Return the matrix for the file with this `header`. Raise if `compensation` does not determine it."""
        if self.compensation == GATE_MATRICES:
            if spillover := dict(self.matrices_by_file).get(header.path):
                return spillover
            raise HalxError(
                "the cohort is compensated by the matrices of the lab's gates, and none is for this file. Give it a "
                "compensated gate in the workspace named by `gates`; or, with a saved model, set compensation"
            )
        if isinstance(self.compensation, Spillover):
            return self.compensation
        if self.compensation == "file":
            if spillover := parse_header_spillover(header):
                return spillover
            raise HalxError(
                "compensation is file, but there is no spillover matrix. Set compensation to a matrix's path, "
                "or to none if every file is compensated"
            )
        if header.is_uncompensated and has_spillover_matrix(header):
            raise HalxError('the full values of an LMD file are not compensated. Set "compensation: file"')
        if self.compensation is None and has_spillover_matrix(header):
            parse_header_spillover(header)  # raises a more specific error if the matrix is malformed
            raise HalxError(
                "there is a spillover matrix, and keywords cannot tell whether it was applied. Set "
                '"compensation: file" to apply it, or "compensation: none" if the values are compensated'
            )
        return None


def read_preparation(config: Mapping[str, Any], panel: Sequence[Marker] = ()) -> Preparation:
    """Return the preparation for `config`. `panel` is used if the config names no panel file.

    With a saved model, the model determines the type markers and pre-gates, and the panel adds state markers.
    """
    requested = Preparation.from_config(read_panel(config["panel"]) if "panel" in config else panel, config)
    if "model" not in config:
        return requested
    metadata = read_metadata(config["model"])
    if not isinstance(metadata.get("extra"), dict) or metadata.get("format") != 1:
        raise HalxError(f"{config['model']} is not a model that this release can read. Upgrade halx.")
    model_markers = metadata["markers"]
    if "preparation" not in metadata["extra"]:
        if {marker.name for marker in requested.markers} >= set(model_markers):
            return requested
        raise HalxError(
            f"{config['model']} was saved from Python, and does not hold its markers' transforms. Name it as "
            f"`model:` in a config whose panel has {', '.join(model_markers)}."
        )
    saved = Preparation.from_dict(metadata["extra"]["preparation"])
    if requested.pregates and requested.pregates != saved.pregates:
        raise HalxError('The model brings its own pre-gates, and the config lists others. Remove "pregates".')
    state_markers = [
        replace(marker, role="state") for marker in requested.markers if marker.name not in model_markers
    ]
    compensation = requested.compensation or saved.compensation
    return Preparation((*saved.markers, *state_markers), compensation, saved.pregates)
