"""Files with one label per row, optionally below a header and after R's or pandas's row numbers."""

import re
from collections.abc import Iterable
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from halx.errors import HalxError
from halx.io.event_file import EventFile
from halx.io.limits import MAX_POPULATIONS
from halx.io.text import (
    MAX_HEADER_SEARCH_ROWS,
    MISSING_VALUE_TOKENS,
    NUMBER_PATTERN,
    detect_delimiter,
    parse_delimited_rows,
    read_lines,
)
from halx.numerics.arrays import BoolArray, Int16Array

UNGATED_LABELS = MISSING_VALUE_TOKENS | {"0", "ungated", "unassigned", "unlabelled", "unlabeled"}
HEADER_PATTERN = re.compile(
    r"(?i)x|v1|(manual|cell)?[ _.]?(labels?|populations?|gates?|clusters?|class|type)([ _.]?id)?"
)
ROW_NUMBER_PATTERN = re.compile(r'[,;|\s"]*(\d{1,12})"?[,;|\t ]')
MULTIPLE_FIELDS_PATTERN = re.compile(
    r'.*(\t|"[,;| ]|[,;| ]").*|[\d.]+[,;| ]+(?!0+$)[\d.].*|\d*[^\d,;][^,;]*[,;]\d+'
)
PADDING_CHARACTERS = ',;|" \t\r\n\xa0\x1a'
MAX_ROW_BYTES = 256


def validate_label_count(path: Path, distinct_count: int) -> None:
    """Raise HalxError if `distinct_count`, the number of distinct labels in `path`, exceeds MAX_POPULATIONS."""
    if distinct_count > MAX_POPULATIONS:
        raise HalxError(
            f"{path}: has over {MAX_POPULATIONS:,} distinct labels, the limit. Are they populations?"
        )


def encode_labels(path: Path, labels: Iterable[str]) -> tuple[Int16Array, list[str]]:
    """Return an index for each of `labels`, and the distinct labels that it indexes. `path` is for errors."""
    code_by_label: dict[str, int] = {}

    def encode_label(label: str) -> int:
        """Return the integer code of `label`, assigning the next code to a new label."""
        if label not in code_by_label:
            validate_label_count(path, len(code_by_label))
            code_by_label[label] = len(code_by_label)
        return code_by_label[label]

    codes = np.fromiter(map(encode_label, labels), np.int16)
    return codes, list(code_by_label)


def read_label_file(path: Path, events: EventFile) -> tuple[Int16Array, list[str]]:
    """Return the labels in `path` as `encode_labels` does. Raise HalxError unless each of `events` has one."""
    lines = read_lines(path, 2**20 + MAX_ROW_BYTES * events.n_events)
    first_lines = list(islice(lines, MAX_HEADER_SEARCH_ROWS))
    codes, labels = _parse_labels(path, first_lines, chain(first_lines, lines), events.n_events)
    for code in np.flatnonzero(np.bincount(codes)):
        if MULTIPLE_FIELDS_PATTERN.fullmatch(labels[code]):
            raise HalxError(
                f'{path}: has several columns, as in "{labels[code][:40]}". Name the right one "label".'
            )
    # An empty row is an ungated event if the event count requires it, and is otherwise skipped.
    non_empty_codes = codes[_mark_non_empty(labels)[codes]]
    for candidate_codes in (non_empty_codes, codes):
        if len(candidate_codes) == events.n_events:
            return candidate_codes, labels
    raise HalxError(
        f"{path}: has {len(non_empty_codes):,} labels but {events.path.name} has {events.n_events:,} events. "
        "Give one label a row, in the events' order, with 0 for ungated."
    )


def _mark_non_empty(labels: list[str]) -> BoolArray:
    """Return a mask of the `labels` that are not empty strings."""
    return np.array([label != "" for label in labels], bool)


def _parse_labels(
    path: Path, first_lines: list[str], lines: Iterable[str], event_count: int
) -> tuple[Int16Array, list[str]]:
    """Encode the labels in `lines`, whose layout is detected from `first_lines`.

    The layouts are a table with a named label column, labels after row numbers, and labels alone.
    """
    for row_index, line in enumerate(first_lines):
        delimiter = detect_delimiter(line)
        column_names = next(parse_delimited_rows(path, [line], delimiter), [])
        if any(map(NUMBER_PATTERN.fullmatch, column_names)):
            break
        label_columns = [index for index, name in enumerate(column_names) if HEADER_PATTERN.fullmatch(name)]
        if len(column_names) > 1 and len(label_columns) == 1:
            rows = parse_delimited_rows(path, islice(lines, row_index + 1, None), delimiter)
            fields = (_get_field(path, row, label_columns[0], len(column_names)) for row in rows)
            return encode_labels(path, fields)
    if _has_row_numbers(first_lines):
        # The rows without a number are titles and the header.
        matches = filter(None, map(ROW_NUMBER_PATTERN.match, lines))
        return encode_labels(path, map(_strip_row_number, matches))
    codes, labels = encode_labels(path, (line.strip(PADDING_CHARACTERS) for line in lines))
    return codes[_count_header_rows(codes, labels, event_count) :], labels


def _get_field(path: Path, row: list[str], column: int, column_count: int) -> str:
    """Return `row[column]`, or "" if the row is short. Raise HalxError if it has values beyond `column_count`."""
    if any(row[column_count:]):
        raise HalxError(f"{path}: a row has more cells than the header. Name every column.")
    return row[column] if column < len(row) else ""


def _strip_row_number(match: re.Match[str]) -> str:
    """Return the rest of the line after this `match` of ROW_NUMBER_PATTERN, without padding."""
    return match.string[match.end() :].strip(PADDING_CHARACTERS)


def _has_row_numbers(lines: list[str]) -> bool:
    """Return whether at least half of the non-empty `lines` start with increasing integers, before a label."""
    non_empty_lines = [line for line in lines if line.strip(PADDING_CHARACTERS)]
    matches = list(filter(None, map(ROW_NUMBER_PATTERN.match, non_empty_lines)))
    row_numbers = [int(match[1]) for match in matches]
    return (
        2 * len(row_numbers) >= len(non_empty_lines)
        and any(map(_strip_row_number, matches))
        and all(previous < current for previous, current in pairwise(row_numbers))
    )


def _count_header_rows(codes: Int16Array, labels: list[str], event_count: int) -> int:
    """Return the number of rows above the first label. A title or header is non-numeric text that occurs once."""
    label_counts = np.bincount(codes)
    is_text = np.array(
        [label.casefold() not in UNGATED_LABELS and not NUMBER_PATTERN.fullmatch(label) for label in labels],
        bool,
    )
    are_labels_numeric = not is_text.all() and (label_counts[is_text] == 1).all()
    surplus_row_count = label_counts[_mark_non_empty(labels)].sum() - event_count
    header_row_count = 0
    for row_index, code in enumerate(codes[:MAX_HEADER_SEARCH_ROWS]):
        if not labels[code]:
            continue
        if not is_text[code] or label_counts[code] > 1:
            break
        if HEADER_PATTERN.fullmatch(labels[code]):
            return row_index + 1
        if surplus_row_count <= 0 and not are_labels_numeric:
            break
        header_row_count = row_index + 1
        surplus_row_count -= 1
    return header_row_count
