"""Read a user's table: locate its header row, and map its column names to halx's."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from unicodedata import normalize

from halx.errors import HalxError, format_suggestions
from halx.io.tables import unescape_formula
from halx.io.text import (
    MAX_HEADER_SEARCH_ROWS,
    detect_delimiter,
    parse_delimited_rows,
    parse_line,
    read_lines,
)

MIN_MISSPELLING_SIMILARITY = 0.8


class TableRow(dict[str, str]):
    """One row's text by column name. `row_number` is its 1-based row in the file."""

    row_number: int


def normalise_column_name(name: str) -> str:
    """Return `name` in the form in which column names are compared: lower case, with _ between words."""
    return re.sub(r"\s+", "_", normalize("NFC", name).strip().casefold())


def read_table(
    path: str | Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    keep_names: bool = False,
) -> list[TableRow]:
    """Return the rows below the header of the CSV, TSV or xlsx file at `path`. All rows have the same keys.

    The `required` and `optional` columns get those names, and `aliases` maps alternative names to them. Other
    columns get their normalised names or, with `keep_names`, their original names. A column that is blank in
    every row is dropped, unless it is required.
    """
    path = Path(path)
    lines = read_lines(path).readlines()
    if not any(line.strip() for line in lines):
        raise HalxError(f"{path}: is empty. It needs a header with the columns {', '.join(required)}.")
    aliases = aliases or {}
    name_by_key = {_make_match_key(name): name for name in (*required, *optional)}
    name_by_alias_key = {_make_match_key(alias): name for alias, name in aliases.items()}

    def resolve_column_names(fields: list[str]) -> list[str]:
        """Return the column name for each header field. An alias applies only if its column is absent."""
        present_names = {name_by_key.get(_make_match_key(field)) for field in fields}
        active_aliases = {key: name for key, name in name_by_alias_key.items() if name not in present_names}
        lookup = active_aliases | name_by_key
        return [
            lookup.get(_make_match_key(field)) or (field if keep_names else normalise_column_name(field))
            for field in map(unescape_formula, fields)
        ]

    header_index = _find_header_index(path, lines, resolve_column_names, required, set(name_by_key.values()))
    delimiter = detect_delimiter(lines[header_index])
    records = parse_delimited_rows(path, lines[header_index:], delimiter)
    header = next(records)
    column_names = resolve_column_names(header)
    _validate_header(f"{path}, row {header_index + 1}", column_names, required, optional, aliases)

    rows = []
    for row_number, fields in enumerate(records, header_index + 2):
        # A field may span several lines, but not lines that are themselves rows.
        continuation_lines = (line for field in fields for line in field.splitlines()[1:])
        if any(line.count(delimiter) >= len(column_names) // 2 for line in continuation_lines):
            raise HalxError(f"{path}, row {row_number}: an unclosed quote takes in the next rows. Remove it.")
        if any(fields) and fields != header:  # concatenated tables repeat their header
            rows.append(_build_row(path, row_number, column_names, fields))
    for name in set(column_names) - set(required) - {""}:
        if not any(row[name] for row in rows):
            for row in rows:
                del row[name]
    return rows


def _make_match_key(name: str) -> str:
    """Return the column `name` without case, white space and separators."""
    return re.sub(r"[\s_.#-]", "", name.casefold())


def _find_header_index(
    path: Path,
    lines: Sequence[str],
    resolve_column_names: Callable[[list[str]], list[str]],
    required: Sequence[str],
    expected_names: set[str],
) -> int:
    """Return the index of the first of `lines` that has every `required` column and is not a comment.

    If there is none, return the line with the most `expected_names` and then the most fields, for an error to cite.
    """
    best_index = 0
    best_score = (-1, -1)
    for line_index, line in enumerate(lines[:MAX_HEADER_SEARCH_ROWS]):
        names = resolve_column_names(parse_line(path, line))
        match_count = len(set(names) & expected_names)
        if match_count and set(required) <= set(names) and not line.startswith("# "):
            return line_index
        score = (match_count, sum(map(bool, names)))
        if score > best_score:
            best_index = line_index
            best_score = score
    return best_index


def _build_row(path: Path, row_number: int, column_names: list[str], fields: list[str]) -> TableRow:
    """Return `fields` keyed by `column_names`, padded with blanks. Raise if a value lies beyond the last column."""
    if any(fields[len(column_names) :]):
        raise HalxError(
            f"{path}, row {row_number}: has {len(fields)} cells but the header has {len(column_names)}. "
            "Name every column, and quote text that holds the separator."
        )
    pairs = zip_longest(column_names, fields, fillvalue="")
    row = TableRow((name, unescape_formula(field)) for name, field in pairs if name)
    row.row_number = row_number
    return row


def _validate_header(
    location: str,
    column_names: list[str],
    required: Sequence[str],
    optional: Sequence[str],
    aliases: Mapping[str, str],
) -> None:
    """Raise one error, prefixed with `location`, for all duplicate, missing and misspelt `column_names`."""
    unknown_names = [name for name in column_names if name and name not in (*required, *optional)]
    problems = [
        f'column "{name}" appears twice.'
        for name in dict.fromkeys(column_names)
        if name and column_names.count(name) > 1
    ]
    problems += [
        f'there is no column "{name}".{format_suggestions(name, unknown_names)}'
        for name in required
        if name not in column_names
    ]
    for spelling, column in (*((name, name) for name in optional), *aliases.items()):
        if column in optional and column not in column_names:
            problems += [
                f'column "{name}" looks like a misspelt "{spelling}". Correct it, or give it a more distinct name.'
                for name in unknown_names
                if _is_misspelling(_make_match_key(name), _make_match_key(spelling))
            ]
    if problems:
        raise HalxError("\n".join(f"{location}: {problem}" for problem in problems))


def _is_misspelling(actual: str, expected: str) -> bool:
    """Return whether `actual` is probably a typing error for `expected`."""
    if sorted(actual) == sorted(expected):
        return True
    if actual[:1] != expected[:1]:  # "match" is not "batch"
        return actual == expected[1:]
    if len(actual) == len(expected) and sum(map(operator.ne, actual, expected)) == 1:
        return True
    return SequenceMatcher(None, actual, expected).ratio() > MIN_MISSPELLING_SIMILARITY
