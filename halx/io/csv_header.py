"""Find and parse the row of channel names in a CSV file of events."""

import re
from pathlib import Path
from typing import NamedTuple

from halx.errors import HalxError
from halx.io.limits import MAX_CHANNELS
from halx.io.streams import open_binary_stream
from halx.io.text import MAX_HEADER_SEARCH_ROWS, NUMBER_PATTERN, decode_text, detect_delimiter, parse_line

HEADER_SEARCH_BYTES = 2**17


class CsvHeader:
    """The channel names, encoding and delimiter of the CSV file at `path`.

    `channel_field_indices` are the indices of a row's fields that are channels. A field without a name is the row
    index that R or pandas wrote.
    """

    more_datasets = False
    is_uncompensated = False

    def __init__(self, path: Path):
        self.path = path
        with open_binary_stream(path) as stream:
            prefix = stream.read(HEADER_SEARCH_BYTES)
        if len(prefix) == HEADER_SEARCH_BYTES:
            prefix = _drop_partial_line(prefix)
        text, self.encoding = decode_text(path, prefix)
        lines = re.split(r"\r\n|\r|\n", text)
        keyword_line_count = _count_keyword_lines(lines)
        header_row = _find_header_row(path, lines[keyword_line_count:][:MAX_HEADER_SEARCH_ROWS])
        self.header_row_index = keyword_line_count + header_row.line_index
        self.delimiter = header_row.delimiter
        self.field_count = len(header_row.names)
        self.channel_field_indices = [index for index, name in enumerate(header_row.names) if name]
        if len(self.channel_field_indices) > MAX_CHANNELS:
            raise HalxError(
                f"{path}: has {len(self.channel_field_indices):,} columns, above the limit of {MAX_CHANNELS:,}."
            )
        # FlowJo writes "channel :: marker".
        name_parts = [name.partition(" :: ") for name in header_row.names if name]
        self.channels = [channel for channel, _, _ in name_parts]
        self.markers = [marker for _, _, marker in name_parts]
        self.keywords: dict[str, str] = {}


class _HeaderRow(NamedTuple):
    """A row of column names. `names` has an entry per field, which is empty if the field has no name."""

    line_index: int
    delimiter: str
    names: list[str]


def _drop_partial_line(prefix: bytes) -> bytes:
    """Return `prefix` without its last, incomplete line, which may end inside a multi-byte character."""
    end = max(prefix.rfind(b"\n"), prefix.rfind(b"\r"))
    return prefix[: end + end % 2] if end > 0 else prefix  # an even length, for UTF-16


def _count_delimiters(line: str) -> int:
    """Return the number of field delimiters in `line`."""
    return line.count(detect_delimiter(line))


def _count_keyword_lines(lines: list[str]) -> int:
    """Return how many leading `lines` are FCS keywords, which FlowJo can write above the events, one per line."""
    standard_keyword_indices = [index for index, line in enumerate(lines) if re.match(r'"?\$[A-Z]', line)]
    if not standard_keyword_indices:
        return 0
    # Vendor keywords do not start with $, but their lines have fewer fields than an event's.
    event_delimiter_count = max(map(_count_delimiters, lines[-3:]))
    line_count = standard_keyword_indices[-1] + 1
    while line_count < len(lines) and _count_delimiters(lines[line_count]) < event_delimiter_count:
        line_count += 1
    return line_count


def _find_header_row(path: Path, lines: list[str]) -> _HeaderRow:
    """Return the last non-empty row of `lines` above the first event. `path` names the file in errors."""
    candidate: _HeaderRow | None = None
    for line_index, line in enumerate(lines):
        if not line.strip(',;|" \t'):
            continue
        if candidate:
            fields = parse_line(path, line, candidate.delimiter)
            if _is_event_row(fields, candidate.names):
                # R's write.table gives its row index no field in the header.
                has_row_index = len(fields) == len(candidate.names) + 1
                return candidate._replace(names=["", *candidate.names]) if has_row_index else candidate
        delimiter = detect_delimiter(line)
        fields = parse_line(path, line, delimiter)
        if all(NUMBER_PATTERN.fullmatch(field) for field in fields if field):
            break
        candidate = _HeaderRow(line_index, delimiter, fields)
    raise HalxError(f"{path}: has no row of channel names followed by rows of numbers.")


def _is_event_row(fields: list[str], names: list[str]) -> bool:
    """Return whether `fields` align with the column `names`, and a third or more of its values are numbers."""
    if len(fields) - len(names) not in (0, 1):
        return False
    # Align from the right, because the first field may be a row index.
    if any(field and not name for field, name in zip(fields[:0:-1], names[:0:-1], strict=False)):
        return False
    number_count = sum(
        bool(NUMBER_PATTERN.fullmatch(field)) or field.casefold() in ("na", "nan", "inf") for field in fields
    )
    return number_count > 0 and 3 * number_count >= sum(map(bool, fields))
