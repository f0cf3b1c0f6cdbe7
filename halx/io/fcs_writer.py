"""Export a sample as FCS 3.1, with additional channels such as each event's cluster."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from halx.errors import HalxError
from halx.io.atomic import write_atomically
from halx.io.csv_events import CsvFile
from halx.io.event_file import EventFile
from halx.io.events import open_events
from halx.io.fcs.data_layout import parse_positive_number
from halx.io.fcs.text_segment import HEADER_BYTES, SIMULATED_COMMENT
from halx.io.fcs_events import FcsFile
from halx.io.file_parts import EventSource
from halx.io.limits import MAX_POPULATIONS
from halx.io.text import MISSING_VALUE_TOKENS
from halx.numerics.arrays import Float64Array, Int32Array

# These keywords describe the source's storage layout, which does not apply to the export.
LAYOUT_KEYWORD_PATTERN = re.compile(
    r"\$((BEGIN|END)(DATA|ANALYSIS|STEXT)|NEXTDATA|UNICODE|P\d+([BEGRNS]|DATATYPE))"
)
# Keywords hold patients' and operators' names, dates, serial numbers and paths, under any name that a vendor
# chooses. An export therefore has an allowlist of keywords that describe the measurement.
MEASUREMENT_KEYWORD_PATTERN = re.compile(
    r"\$(CYT|TIMESTEP|[BE]TIM|VOL|ABRT|LOST|TR|FLOWRATE|COMP|DFC\d+TO\d+)|\$?SPILL(OVER)?|CREATOR|APPLY COMPENSATION"
    r"|\$P\d+([DFLOPTV]|CALIBRATION|DET|TAG|TYPE|ANALYTE|FEATURE)|P\d+(DISPLAY|BS|MS)"
    r"|LASER\d+(NAME|DELAY|ASF)|FSC ASF|WINDOW EXTENSION|THRESHOLD|AUTOBS|TIMETICKS|TRANSFORMATION"
    r"|FLOWCORE_\$P\d+R(MIN|MAX)"
)
UNUSED_OFFSET_KEYWORDS = ("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA")
DELIMITER_CANDIDATES = "|/!~\f\x1e"
MAX_HEADER_OFFSET = 99_999_999
MAX_EXACT_FLOAT32_INTEGER = 2**24
MAX_CHANNEL_RANGE = 1e38


def write_fcs_with_channels(
    source: str | EventSource,
    destination: str | Path,
    channels: Mapping[str, ArrayLike],
    shared_keywords: Sequence[str] = (),
    ranges: Mapping[str, int] | None = None,
    value_names: Mapping[str, Mapping[int, str]] | None = None,
) -> None:
    """Copy every event and channel of the FCS or CSV `source` to `destination`, and append `channels`.

    Each array in `channels` has a value per event. `shared_keywords` names the keywords, and a CSV file's text
    columns, to retain although they may identify a person. `ranges` has the $PnR of each channel over the whole
    cohort, and `value_names` the meaning of each value of an appended channel.

    Values are neither compensated nor transformed, so a spillover matrix still applies. Readers differ on whether
    to divide by a gain, so a linear channel retains its stored values and its $PnG. Floats cannot be stored as
    logarithms, so a logarithmic channel has scale values, and $PnD.
    """
    event_file = _open_without_gain(source)
    new_channels = {name: np.asarray(values) for name, values in channels.items()}
    if Path(destination).exists() and event_file.path.samefile(destination):
        raise HalxError(f"{source}: would be overwritten by its own export. Choose another directory.")
    _validate_new_channels(source, event_file, new_channels)

    shared_names = {name.upper() for name in ("label", "labels", *shared_keywords)}
    keywords = _select_keywords(event_file, shared_names) | {"$FIL": Path(destination).name}
    # The columns that are not copied from the source: appended channels, and text encoded as integers.
    values_by_column = dict(enumerate(new_channels.values(), len(event_file.channels)))
    for column, codes, levels in _encode_text_columns(event_file):
        values_by_column[column] = codes
        if len(levels) <= MAX_POPULATIONS and event_file.channels[column].upper() in shared_names:
            keywords[f"HALX_P{column + 1}_LEVELS"] = json.dumps(levels, ensure_ascii=False)

    channel_names = [*event_file.channels, *new_channels]
    marker_names = [*event_file.markers, *[""] * len(new_channels)]
    range_by_channel = ranges or compute_channel_ranges(source)
    channel_ranges = [
        range_by_channel.get(name) or _compute_covering_range(_compute_finite_max(values_by_column[column]))
        for column, name in enumerate(channel_names)
    ]
    # Use float64 only if float32 would lose precision that the source or a new column has.
    needs_float64 = event_file.dtype == np.float64 and (
        isinstance(event_file, FcsFile) or max(channel_ranges) > MAX_EXACT_FLOAT32_INTEGER
    )
    needs_float64 |= any(channel_ranges[column] > MAX_EXACT_FLOAT32_INTEGER for column in values_by_column)
    dtype = np.dtype("<f8" if needs_float64 else "<f4")

    for column, channel in enumerate(channel_names):
        _add_channel_keywords(
            keywords, column + 1, channel, marker_names[column], channel_ranges[column], dtype
        )
        if value_names and channel in value_names:
            keywords[f"HALX_P{column + 1}_NAMES"] = json.dumps(value_names[channel])
        if keywords.get("transformation") == "custom":  # flowCore then requires both for every channel
            keywords.setdefault(f"flowCore_$P{column + 1}Rmin", "0")
            keywords.setdefault(f"flowCore_$P{column + 1}Rmax", str(channel_ranges[column]))
    keywords |= dict.fromkeys(UNUSED_OFFSET_KEYWORDS, "0")
    keywords |= {
        "$BYTEORD": "1,2,3,4",
        "$DATATYPE": "D" if needs_float64 else "F",
        "$MODE": "L",
        "$PAR": str(len(channel_names)),
        "$TOT": str(event_file.n_events),
        "$ORIGINALITY": "DataModified",
    }
    data_bytes = event_file.n_events * len(channel_names) * dtype.itemsize
    with write_atomically(destination) as temporary_path, temporary_path.open("wb") as stream:
        stream.write(_encode_header_and_text(keywords, data_bytes))
        for block in _iter_data_blocks(event_file, values_by_column, len(channel_names), dtype):
            stream.write(block.data)
        stream.write(b"00000000")  # the standard's value for "no checksum"


def compute_channel_ranges(source: str | EventSource) -> dict[str, int]:
    """Return the $PnR of each channel in an export of `source`, by channel name.

    It is the source's range, increased if values exceed it, because readers clip values to $PnR.
    """
    event_file = _open_without_gain(source)
    maxima = np.zeros(len(event_file.channels))
    level_counts = {column: len(levels) for column, _, levels in _encode_text_columns(event_file)}
    maxima[list(level_counts)] = list(level_counts.values())
    numeric_columns = [column for column in range(len(maxima)) if column not in level_counts]
    for chunk in event_file.iter_chunks(slice(None), tuple(numeric_columns)):
        maxima[numeric_columns] = np.maximum(maxima[numeric_columns], _compute_finite_max(chunk))
    ranges: dict[str, int] = {}
    for column, name in enumerate(event_file.channels):
        declared_range = _get_declared_range(event_file, column)
        if declared_range > 0 and declared_range >= maxima[column]:
            channel_range = math.ceil(min(declared_range, MAX_CHANNEL_RANGE))
        else:
            channel_range = _compute_covering_range(maxima[column])
        ranges[name] = max(channel_range, ranges.get(name, 1))
    return ranges


def _open_without_gain(source: str | EventSource) -> EventFile:
    """Open `source` so that it gives the values to export: linear FCS channels are not divided by their gain."""
    event_file = open_events(source)
    return event_file.copy_without_gain() if isinstance(event_file, FcsFile) else event_file


def _validate_new_channels(
    source: str | EventSource, event_file: EventFile, new_channels: Mapping[str, np.ndarray]
) -> None:
    """Raise unless each of `new_channels` has a name that `event_file` lacks, and a value per event."""
    for name, values in new_channels.items():
        if name in event_file.channels:
            raise HalxError(
                f'{source}: already has a channel "{name}". Use the original file, not an export.'
            )
        if values.shape != (event_file.n_events,):
            raise HalxError(
                f'{source}: has {event_file.n_events:,} events, but "{name}" has {values.size:,} values.'
            )


def _get_declared_range(event_file: EventFile, column: int) -> float:
    """Return the $PnR of the channel `column`, as a scale value if it is logarithmic; or 0 if there is none."""
    if not isinstance(event_file, FcsFile):
        return 0
    stored_range = parse_positive_number(event_file.keywords.get(f"$P{column + 1}R", ""))
    channel_format = event_file.header.channel_formats[column]
    if channel_format.decades_per_step:
        return channel_format.scale_factor * 10 ** min(stored_range * channel_format.decades_per_step, 38)
    return stored_range


def _select_keywords(event_file: EventFile, shared_names: set[str]) -> dict[str, str]:
    """Return the keywords to export: those of the measurement, and the upper-case `shared_names`.

    They retain the source's letter case, which the standard ignores but flowCore does not.
    """
    keywords = {
        key: value
        for key, value in event_file.keywords.items()
        if value
        and not LAYOUT_KEYWORD_PATTERN.fullmatch(key)
        and (MEASUREMENT_KEYWORD_PATTERN.fullmatch(key) or key in shared_names or value == SIMULATED_COMMENT)
    }
    # Other readers fail on a $TIMESTEP that is not a number.
    if not parse_positive_number(keywords.get("$TIMESTEP", "1")):
        del keywords["$TIMESTEP"]
    if not isinstance(event_file, FcsFile):
        return keywords
    for number, channel_format in enumerate(event_file.header.channel_formats, 1):
        if channel_format.decades_per_step:
            stored_range = parse_positive_number(event_file.keywords[f"$P{number}R"])
            decades = channel_format.decades_per_step * stored_range
            keywords[f"$P{number}D"] = f"Logarithmic,{decades:g},{channel_format.scale_factor:g}"
        elif channel_format.scale_factor != 1:
            keywords[f"$P{number}G"] = event_file.keywords[f"$P{number}G"]
    return {event_file.header.keyword_spellings.get(key, key): value for key, value in keywords.items()}


def _add_channel_keywords(
    keywords: dict[str, str], number: int, channel: str, marker: str, channel_range: int, dtype: np.dtype
) -> None:
    """Add $PnN, $PnS, $PnB, $PnE and $PnR to `keywords` for the 1-based channel `number`, unless they are empty."""
    value_by_suffix = {
        "N": channel,
        "S": marker,
        "B": str(8 * dtype.itemsize),
        "E": "0,0",
        "R": str(channel_range),
    }
    keywords |= {f"$P{number}{suffix}": value for suffix, value in value_by_suffix.items() if value}


def _encode_text_columns(event_file: EventFile) -> Iterator[tuple[int, Int32Array, list[str]]]:
    """Yield the index, codes and levels of each text column of a CSV file, because FCS holds only numbers.

    An event's code is k for the kth level, and 0 for a missing value.
    """
    if not isinstance(event_file, CsvFile):
        return
    for column in range(len(event_file.channels)):
        if event_file.is_numeric_column(column):
            continue
        code_by_level: dict[str, int] = {}
        codes = (
            0
            if text.casefold() in MISSING_VALUE_TOKENS
            else code_by_level.setdefault(text, len(code_by_level) + 1)
            for text in event_file.iter_text_column(column)
        )
        code_array = np.fromiter(codes, np.int32)
        yield column, code_array, list(code_by_level)


def _iter_data_blocks(
    event_file: EventFile, values_by_column: Mapping[int, np.ndarray], channel_count: int, dtype: np.dtype
) -> Iterator[np.ndarray]:
    """Yield the DATA segment in (events, `channel_count`) blocks.

    A column comes from `values_by_column` if it is there, and otherwise from `event_file`.
    """
    copied_columns = tuple(column for column in range(channel_count) if column not in values_by_column)
    is_prefix = copied_columns == tuple(range(len(copied_columns)))
    target_columns = slice(len(copied_columns)) if is_prefix else list(copied_columns)
    start = 0
    for chunk in event_file.iter_chunks(slice(None), copied_columns):
        block = np.empty((len(chunk), channel_count), dtype)
        block[:, target_columns] = chunk
        for column, values in values_by_column.items():
            block[:, column] = values[start : start + len(chunk)]
        start += len(chunk)
        yield block


def _compute_covering_range(max_value: np.ndarray | float) -> int:
    """Return an integer $PnR above `max_value`."""
    return math.ceil(min(np.max(max_value) + 1, MAX_CHANNEL_RANGE))


def _compute_finite_max(values: np.ndarray) -> Float64Array:
    """Return the maximum of the finite `values` along axis 0, or 0 if that is greater."""
    maxima = values.max(axis=0, initial=0)
    if not np.isfinite(maxima).all():
        maxima = values.max(axis=0, where=np.isfinite(values), initial=0)
    return maxima.astype(float)


def _encode_header_and_text(keywords: Mapping[str, str], data_bytes: int) -> bytes:
    """Return the HEADER and TEXT segments for `keywords`, to precede a DATA segment of `data_bytes`."""
    # Readers disagree about escaped delimiters, so prefer a delimiter that needs no escaping.
    all_text = "".join(key + value for key, value in keywords.items())
    delimiter = min(DELIMITER_CANDIDATES, key=all_text.count)

    def encode_text(data_start: int, data_end: int) -> bytes:
        """Return the TEXT segment. Its length does not depend on the zero-padded DATA offsets."""
        pairs = {**keywords, "$BEGINDATA": f"{data_start:020d}", "$ENDDATA": f"{data_end:020d}"}.items()
        tokens = (token.replace(delimiter, 2 * delimiter) for pair in pairs for token in pair)
        return (delimiter + delimiter.join(tokens) + delimiter).encode()

    data_start = HEADER_BYTES + len(encode_text(0, 0))
    data_end = data_start + data_bytes - 1
    data_offsets = (data_start, data_end) if data_end <= MAX_HEADER_OFFSET else (0, 0)
    offsets = (HEADER_BYTES, data_start - 1, *data_offsets, 0, 0)
    header = b"FCS3.1    " + b"".join(b"%8d" % offset for offset in offsets)
    return header + encode_text(data_start, data_end)
