"""Finding the file's columns that a gate's axis is computed from."""

from dataclasses import dataclass

from halx.cohort.channel_kinds import COMPENSATED_CHANNEL_PATTERN
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.marker_names import normalise_name
from halx.cohort.spillover import parse_header_spillover
from halx.errors import HalxError
from halx.io.formats import EventFileHeader
from halx.preprocessing.gates.model import FILE_MATRIX, Matrix, UnresolvableGateError


@dataclass(frozen=True)
class Signal:
    """A column as it is; or, with a `matrix`, its dye `dye_index`, unmixed from the detectors' `columns`."""

    columns: tuple[int, ...]
    matrix: Matrix | None = None
    dye_index: int = 0


def is_time_channel(channel: str) -> bool:
    """Return whether `channel` is named "time", ignoring case."""
    return channel.casefold() == "time"


def find_column(header: EventFileHeader, channel: str) -> int:
    """Return the column whose $PnN, or else $PnS, is `channel`. An antigen's alias never matches."""
    if header.channels.count(channel) == 1:
        return header.channels.index(channel)
    # FlowJo writes a slash in a channel's name as an underscore.
    columns = [
        column
        for column, name in enumerate(header.channels)
        if normalise_name(name) == normalise_name(channel)
    ]
    columns = columns or [column for column, name in enumerate(header.markers) if name and name == channel]
    if len(columns) != 1:
        problem = "has several times" if columns else "lacks"
        raise UnresolvableGateError(f'needs the channel "{channel}", which the file {problem}')
    return columns[0]


def read_file_matrix(header: EventFileHeader) -> Matrix | None:
    """Return the spillover matrix in the file's keywords, if it has one."""
    try:
        if not (spillover := parse_header_spillover(header)):
            return None
        channels = tuple(
            header.channels[column] for column in spillover.find_columns(get_channel_index(header))
        )
    except HalxError:
        raise UnresolvableGateError("needs the file's spillover matrix, which cannot be read") from None
    return Matrix(FILE_MATRIX, channels, channels, spillover.matrix)


def locate_signal(header: EventFileHeader, channel: str, matrix: Matrix | None) -> Signal:
    """Return how the file gives `channel` as compensated by `matrix`, which need not include it."""
    if matrix is None or channel not in (*matrix.dyes, *matrix.detectors):
        return Signal((find_column(header, channel),))
    is_square = len(matrix.dyes) == len(matrix.detectors)
    if channel not in matrix.dyes and not is_square:
        raise UnresolvableGateError(f'is on "{channel}", which is not a dye of the matrix "{matrix.name}"')
    dye_index = (matrix.dyes if channel in matrix.dyes else matrix.detectors).index(channel)
    detector = matrix.detectors[dye_index] if channel not in matrix.detectors else channel
    if (column := _find_compensated_column(header, detector)) is not None:
        return Signal((column,))
    return Signal(tuple(find_column(header, name) for name in matrix.detectors), matrix, dye_index)


def _find_compensated_column(header: EventFileHeader, detector: str) -> int | None:
    """Return the column of a compensated export, such as "Comp-PE-A", that has replaced `detector`."""
    if detector in header.channels:
        return header.channels.index(detector) if COMPENSATED_CHANNEL_PATTERN.fullmatch(detector) else None
    names = {normalise_name(prefix + detector) for prefix in ("Comp-", "FJComp-", "")}
    columns = (
        column
        for column, name in enumerate(header.channels)
        if COMPENSATED_CHANNEL_PATTERN.fullmatch(name) and normalise_name(name) in names
    )
    return next(columns, None)
