"""Parse spillover matrices, from an FCS file's keywords or from a table."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from halx.cohort.channel_kinds import classify_channel
from halx.cohort.channel_matching import ChannelIndex, get_channel_index
from halx.cohort.marker_names import normalise_name
from halx.errors import HalxError
from halx.io.fcs.data_layout import parse_positive_number
from halx.io.fcs.text_segment import parse_unsigned_integer
from halx.io.formats import EventFileHeader
from halx.io.text import NUMBER_PATTERN, detect_delimiter, parse_line, read_lines

SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL", "$COMP")
SPILLOVER_TOLERANCE = 1e-4  # unmixing software leaves smaller residuals in an identity matrix


@dataclass(frozen=True)
class Spillover:
    """A square matrix over `channels`. `matrix[i][j]` is the signal of channel i's dye in channel j, relative to i."""

    channels: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...]

    @property
    def has_spillover(self) -> bool:
        """Whether the matrix differs from the identity by at least SPILLOVER_TOLERANCE."""
        return any(
            abs(coefficient - (row_index == column_index)) >= SPILLOVER_TOLERANCE
            for row_index, row in enumerate(self.matrix)
            for column_index, coefficient in enumerate(row)
        )

    def find_columns(self, index: ChannelIndex) -> tuple[int, ...]:
        """Return the column in `index` of each of `channels`, which are names or 1-based channel numbers."""
        are_numbers = all(name.isdecimal() and name not in index.channels for name in self.channels)
        if are_numbers and all(1 <= float(name) <= len(index.channels) for name in self.channels):
            columns = [int(name) - 1 for name in self.channels]
        else:
            try:
                columns = [index.find_column(name, name) for name in self.channels]
            except HalxError as error:
                raise HalxError(
                    f"the spillover matrix's channel {error}. If the values are compensated already, "
                    "set compensation: none"
                ) from None
        if len(set(columns)) < len(columns):
            raise HalxError("the spillover matrix names a channel twice")
        return tuple(columns)


class _MatrixRow(NamedTuple):
    """The fields at a 1-based row of a spillover table."""

    row_number: int
    fields: list[str]


def parse_header_spillover(header: EventFileHeader) -> Spillover | None:
    """Return the matrix in the keywords of `header`, or None if there is none. Raise if it cannot be parsed."""
    for keyword in SPILLOVER_KEYWORDS:
        value = header.keywords.get(keyword, "").rstrip(", ")
        size_text, *fields = (field.strip() for field in value.split(","))
        size = parse_unsigned_integer(size_text)
        if len(fields) > size > 0:  # some files list the channels, and no coefficients
            if spillover := _parse_keyword_fields(size, tuple(fields), get_channel_index(header)):
                return spillover
            raise HalxError(
                f"{keyword} holds a spillover matrix that cannot be read. Set compensation to a matrix's path, "
                "or to none if the values are compensated"
            )
    return _parse_beckman_keywords(header) if header.is_uncompensated else None


def has_spillover_matrix(header: EventFileHeader) -> bool:
    """Return whether `header` has a matrix that would change its values, or one that cannot be parsed."""
    try:
        spillover = parse_header_spillover(header)
    except HalxError:
        return True
    return spillover is not None and spillover.has_spillover


def read_spillover(path: Path) -> Spillover:
    """Read the table at `path`: a square matrix of fractions or percentages, under a row of channel names.

    Row names are optional. If they are present, the rows may be in any order.
    """
    rows = _read_padded_rows(path)
    # The header is the last row without numbers; titles may precede it.
    text_row_indices = [index for index, row in enumerate(rows) if not any(map(_is_number, row.fields))]
    if not text_row_indices or text_row_indices[-1] == len(rows) - 1:
        raise HalxError(f"{path}: a spillover matrix needs a row of channel names above its rows of numbers.")
    header_index = text_row_indices[-1]
    body = rows[header_index + 1 :]
    size = len(body)
    # A row of units has too few distinct values to be the channel names, which are then above it.
    header_candidates = (row.fields for row in rows[header_index::-1] if len(set(row.fields) - {""}) >= size)
    header = next(header_candidates, rows[header_index].fields)
    channels, matrix_columns = _locate_matrix_columns(path, header, body)
    matrix = [
        [_parse_coefficient(path, row.row_number, row.fields[column]) for column in matrix_columns]
        for row in _sort_rows_by_channel(body, channels)
    ]
    divisor = 100 if matrix[0][0] > 10 else 1
    if any(abs(row[index] / divisor - 1) > 1e-3 for index, row in enumerate(matrix)):
        raise HalxError(
            f"{path}: the diagonal is not all 1 (or 100). Give the square spillover matrix, not its inverse, "
            "with its rows in the order of its columns."
        )
    return Spillover(tuple(channels), _divide_matrix(matrix, divisor))


@lru_cache(maxsize=64)
def _parse_keyword_fields(size: int, fields: tuple[str, ...], index: ChannelIndex) -> Spillover | None:
    """Return the (`size`, `size`) matrix in a keyword's `fields`, for the channels in `index`; or None if invalid."""
    element_count = size * size
    if len(fields) == element_count:
        # FCS 3.0's $COMP names no channel: it applies to all channels, or else to the fluorescence ones.
        columns = list(range(len(index.channels)))
        if size != len(columns):
            columns = [
                column
                for column in columns
                if classify_channel(index, column) not in ("scatter", "time", "length")
            ]
        channels = tuple(str(column + 1) for column in columns)
        numbers = fields
    else:
        channels = fields[:size]
        numbers = fields[size:]
    if len(numbers) == 2 * element_count:  # written with a decimal comma
        numbers = tuple(map(".".join, zip(numbers[::2], numbers[1::2], strict=True)))
    if (
        len(channels) != size
        or len(numbers) != element_count
        or not all(map(NUMBER_PATTERN.fullmatch, numbers))
    ):
        return None
    matrix = [list(map(float, row)) for row in batched(numbers, size, strict=True)]
    diagonal_values = {row[row_index] for row_index, row in enumerate(matrix)}
    if diagonal_values == {0}:  # the standard's form: the percentage of one channel to subtract from another
        matrix = [
            [(source == target) + abs(matrix[target][source]) / 100 for target in range(size)]
            for source in range(size)
        ]
    return Spillover(channels, _divide_matrix(matrix, 100 if diagonal_values == {100} else 1))


def _parse_beckman_keywords(header: EventFileHeader) -> Spillover | None:
    """Return the matrix in the $DFCiTOj keywords of `header`: the percentage of FLi's signal in FLj. Or None."""
    if not any(keyword.startswith("$DFC") for keyword in header.keywords):
        return None
    channel_by_number = {
        match[1]: channel for channel in header.channels if (match := re.fullmatch(r"FL(\d+)(-A)?", channel))
    }

    def get_coefficient(source: str, target: str) -> float:
        """Return the fraction of detector `source`'s signal that appears in detector `target`."""
        if source == target:
            return 1.0
        return parse_positive_number(header.keywords.get(f"$DFC{source}TO{target}", "")) / 100

    matrix = tuple(
        tuple(get_coefficient(source, target) for target in channel_by_number) for source in channel_by_number
    )
    return Spillover(tuple(channel_by_number.values()), matrix)


def _divide_matrix(matrix: list[list[float]], divisor: int) -> tuple[tuple[float, ...], ...]:
    """Return `matrix` divided by `divisor`, as nested tuples."""
    return tuple(tuple(coefficient / divisor for coefficient in row) for row in matrix)


def _read_padded_rows(path: Path) -> list[_MatrixRow]:
    """Return the non-empty rows of the table at `path`, padded with blank fields to equal length."""
    numbered_lines = [
        (number, line) for number, line in enumerate(read_lines(path), 1) if line.strip(',;|" \t\r\n')
    ]
    if not numbered_lines:
        return []
    _, last_line = numbered_lines[-1]
    delimiter = detect_delimiter(last_line)
    rows = [_MatrixRow(number, parse_line(path, line, delimiter)) for number, line in numbered_lines]
    width = max(len(row.fields) for row in rows)
    return [row._replace(fields=row.fields + [""] * (width - len(row.fields))) for row in rows]


def _locate_matrix_columns(
    path: Path, header: list[str], body: list[_MatrixRow]
) -> tuple[list[str], list[int]]:
    """Return the channel names in `header`, and their column indices in `body`. Raise unless the matrix is square."""
    size = len(body)
    columns = range(len(header))
    numeric_columns = [column for column in columns if any(_is_number(row.fields[column]) for row in body)]
    headings = [heading for heading in header if heading]
    # The first numeric column may be a row index.
    if len(numeric_columns) - size not in (0, 1) or len(headings) < size:
        raise _build_shape_error(path, len(numeric_columns), size)
    matrix_columns = numeric_columns[-size:]
    # With exactly `size` headings, the row names have no heading and perhaps no field for one.
    if len(headings) > size:
        if any(header[column] and not any(row.fields[column] for row in body) for column in columns):
            raise _build_shape_error(path, len(headings), size)
        headings = [header[column] for column in matrix_columns]
    return list(map(_parse_channel_name, headings)), matrix_columns


def _sort_rows_by_channel(body: list[_MatrixRow], channels: list[str]) -> list[_MatrixRow]:
    """Return `body` in the order of `channels` if one of its columns has their names, or else unchanged."""
    channel_keys = list(map(normalise_name, channels))
    for column in range(len(body[0].fields)):
        row_keys = [normalise_name(_parse_channel_name(row.fields[column])) for row in body]
        if sorted(row_keys) == sorted(channel_keys):
            body = [body[row_keys.index(key)] for key in channel_keys]
    return body


def _build_shape_error(path: Path, column_count: int, row_count: int) -> HalxError:
    """Return the error for the matrix at `path`, which is not square."""
    return HalxError(
        f"{path}: has {column_count} columns and {row_count} rows. It must be square, with one of each per channel."
    )


def _parse_channel_name(heading: str) -> str:
    """Return the channel in `heading`, which FlowJo writes as "channel :: marker"."""
    return heading.partition("::")[0].strip()


def _is_number(field: str) -> bool:
    """Return whether `field` is a number or a percentage."""
    return bool(NUMBER_PATTERN.fullmatch(field.rstrip("% ")))


def _parse_coefficient(path: Path, row_number: int, field: str) -> float:
    """Return `field` as a number, divided by 100 if it ends in %. `path` and `row_number` locate it in errors."""
    if not _is_number(field):
        raise HalxError(f'{path}, row {row_number}: "{field}" is not a number.')
    # No coefficient is in the thousands, so a comma is a decimal mark.
    return float(field.rstrip("% ").replace(",", ".")) / (100 if field.endswith("%") else 1)
