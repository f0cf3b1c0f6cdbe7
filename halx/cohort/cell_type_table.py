"""Read a table of cell types: lines such as `T cell/Treg: CD25+ CD127- (FoxP3+)`, or a grid of 1, -1 and blank."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from halx.cohort.antigens import get_canonical_name
from halx.cohort.phenotype_table import (
    DefinitionRow,
    find_matching_markers,
    has_marker_sign,
    normalise_signs,
    read_rows_with_header,
)
from halx.errors import HalxError, format_suggestions, raise_if_problems
from halx.io.text import (
    MAX_HEADER_SEARCH_ROWS,
    NUMBER_PATTERN,
    detect_delimiter,
    parse_delimited_rows,
    parse_line,
    read_lines,
)
from halx.locations import PACKAGE_DIRECTORY

BUILT_IN_TABLES = ("human", "mouse")
UNKNOWN_CELL_TYPE = "Unknown"
SIGN_BY_SYMBOL = {"+": 1, "-": -1}
UNSIGNED_GRID_VALUES = {"", "0", "0.0", "na", "nan"}
TERM_PATTERN = re.compile(
    r"(?P<open>\(?)(?P<markers>[^\s(),;+]+?)(?P<sign>\+|-(?=[\s),;]|CD\d|$))(?P<close>\)?)[\s,;]*"
)
ONTOLOGY_ID_PATTERN = re.compile(r"\[(CL:\d{7})\]")
EXAMPLE_DEFINITION = '"CD4 T: CD3+ CD4+ CD8-"'


class CellTypeDefinition(NamedTuple):
    """One of the alternative definitions of a cell type.

    `path` has its ancestors' names, then its name. `signs` maps a panel marker to 1 or -1. `ontology` is a Cell
    Ontology id, and `required_markers` are the markers that are not optional.
    """

    path: tuple[str, ...]
    signs: dict[str, int]
    ontology: str = ""
    required_markers: tuple[str, ...] = ()


class MarkerTerm(NamedTuple):
    """A term such as `(CD25|FoxP3+)`. The first of `alternatives` that is in the panel is used."""

    alternatives: list[str]
    sign: int
    is_optional: bool


def get_type_table_path(name: str | PathLike[str]) -> Path:
    """Return the path of the built-in table `name`, or else `name` itself as a path."""
    return PACKAGE_DIRECTORY / "cohort" / f"{name}_types.txt" if name in BUILT_IN_TABLES else Path(name)


def read_type_table(path: Path, markers: Sequence[str]) -> tuple[list[CellTypeDefinition], list[str]]:
    """Return the definitions at `path` that `markers` support, parents first; and the unsupported types' names."""
    rows = list(_read_definition_rows(path))
    type_names = {row.name for row in rows}
    definitions = []
    problems = []
    for row in rows:
        try:
            if definition := _parse_definition(row, type_names, markers):
                definitions.append(definition)
        except HalxError as error:
            problems.append(f"{path}, row {row.row_number}: {error}")
    raise_if_problems(problems)
    supported: list[CellTypeDefinition] = []
    for definition in sorted(definitions, key=lambda definition: len(definition.path)):
        parent_path = definition.path[:-1]
        is_reachable = not parent_path or any(parent.path == parent_path for parent in supported)
        if is_reachable and definition not in supported:
            supported.append(definition)
    if not supported:
        raise HalxError(
            f"{path.name}: the markers in use tell none of its cell types. "
            f"Write one a line, as {EXAMPLE_DEFINITION}."
        )
    return supported, sorted(type_names - {"/".join(definition.path) for definition in supported})


def split_type_path(name: str, type_names: set[str]) -> tuple[str, ...]:
    """Split `name` at each slash that follows one of `type_names`. "NK/T cell" is one name, unless NK is a type."""
    slash_indices = [
        index for index, character in enumerate(name) if character == "/" and name[:index] in type_names
    ]
    if not slash_indices:
        return (name,)
    last_slash = slash_indices[-1]
    return (*split_type_path(name[:last_slash], type_names), name[last_slash + 1 :])


def _parse_definition(
    row: DefinitionRow, type_names: set[str], markers: Sequence[str]
) -> CellTypeDefinition | None:
    """Return the definition in `row`, or None if `markers` do not support it."""
    if not row.name or row.name.casefold() == UNKNOWN_CELL_TYPE.casefold():
        raise HalxError(
            f"the type needs a name, other than {UNKNOWN_CELL_TYPE}. Write it as {EXAMPLE_DEFINITION}."
        )
    terms = _parse_terms(ONTOLOGY_ID_PATTERN.sub("", row.expression))
    signs = _resolve_signs(terms, markers)
    if not signs:
        return None
    required_signs = _resolve_signs([term for term in terms if not term.is_optional], markers)
    ontology_match = ONTOLOGY_ID_PATTERN.search(row.expression)
    ontology_id = ontology_match[1] if ontology_match else ""
    return CellTypeDefinition(
        split_type_path(row.name, type_names), signs, ontology_id, tuple(required_signs)
    )


def _parse_terms(expression: str) -> list[MarkerTerm]:
    """Parse an `expression` such as "CD25+ CD127- (FoxP3+)", in which parentheses mark an optional term."""
    terms = []
    remaining = normalise_signs(expression).strip(" ,;")
    while remaining:
        match = TERM_PATTERN.match(remaining)
        if not match or bool(match["open"]) != bool(match["close"]):
            raise HalxError(f'"{remaining.split()[0]}" needs a marker and then + or -.')
        terms.append(
            MarkerTerm(match["markers"].split("|"), SIGN_BY_SYMBOL[match["sign"]], bool(match["open"]))
        )
        remaining = remaining[match.end() :]
    if not terms:
        raise HalxError(f"the type has no markers. Write it as {EXAMPLE_DEFINITION}.")
    return terms


def _resolve_signs(terms: Sequence[MarkerTerm], markers: Sequence[str]) -> dict[str, int]:
    """Return the sign that `terms` give each of `markers`. The result is empty if a required term has no marker."""
    term_markers = []
    for term in terms:
        # Resolve every alternative, so that a misspelt one is an error even if an earlier one matches.
        matches = [_find_panel_marker(name, markers) for name in term.alternatives]
        term_markers.append(next(filter(None, matches), ""))
    if any(not marker and not term.is_optional for marker, term in zip(term_markers, terms, strict=True)):
        return {}
    signs: dict[str, int] = {}
    for marker, term in zip(term_markers, terms, strict=True):
        if marker and signs.setdefault(marker, term.sign) != term.sign and not term.is_optional:
            raise HalxError(f'"{marker}" is both + and -. Keep one.')
    return signs


def _find_panel_marker(name: str, markers: Sequence[str]) -> str:
    """Return the one of `markers` that `name` refers to, or "" if `name` is a known antigen that they lack."""
    if matches := find_matching_markers(name, markers):
        return matches[0]
    canonical_name = get_canonical_name(name)
    if not canonical_name:
        raise HalxError(
            f'"{name}" is neither a marker in use nor a known antigen.{format_suggestions(name, markers)}'
        )
    same_antigen = [marker for marker in markers if get_canonical_name(marker) == canonical_name]
    same_protein = [
        marker
        for marker in markers
        if _strip_chain(get_canonical_name(marker)) == _strip_chain(canonical_name)
    ]
    return next(iter(same_antigen + same_protein), "")


def _strip_chain(canonical_name: str) -> str:
    """Return `canonical_name` without its chain or allele, where an antibody to one represents the whole protein."""
    pattern = r"^(CD3)e$|^(CD8)[ab]$|^(CD45)\.\d$|^(CD235)ab?$|^(CD41)[ab]$"
    return re.sub(pattern, lambda match: "".join(match.groups("")), canonical_name)


def _read_definition_rows(path: Path) -> Iterator[DefinitionRow]:
    """Yield the definitions at `path`: from a grid, else from a table with a header, else from bare lines."""
    lines = read_lines(path).readlines()
    line_fields = [parse_line(path, line) for line in lines]
    for header_index, header in enumerate(line_fields[:MAX_HEADER_SEARCH_ROWS]):
        if not any(header[1:]) or any(map(_parse_grid_sign, header)):
            continue
        records = parse_delimited_rows(path, lines[header_index + 1 :], detect_delimiter(lines[header_index]))
        body = {
            row_number: dict(enumerate(fields))
            for row_number, fields in enumerate(records, header_index + 2)
            if any(fields)
        }
        marker_columns = [
            column
            for column, name in enumerate(header)
            if name and any(_parse_grid_sign(row.get(column, "")) for row in body.values())
        ]
        if marker_columns:
            return _parse_grid(path, header, marker_columns, body)
    if (rows := read_rows_with_header(path, line_fields)) is not None:
        return iter(rows)
    return _parse_bare_lines(lines, line_fields)


def _parse_bare_lines(lines: Sequence[str], line_fields: Sequence[list[str]]) -> Iterator[DefinitionRow]:
    """Yield a definition for each of `lines` below any title. `line_fields` has the delimited fields of each."""
    is_past_title = False
    for row_number, (line, fields) in enumerate(zip(lines, line_fields, strict=True), 1):
        # A vertical bar separates alternative markers here, not columns.
        if detect_delimiter(line) == "|":
            fields = [line.strip(' "\r\n\t,;')]
        fields = [field for field in fields if field]
        if not fields or fields[0].startswith("#"):
            continue
        # A spreadsheet may have quoted the line, or split it at its colon.
        match = re.fullmatch(r"(.*)(?<!\[CL):(.*)", ", ".join(fields))
        name, expression = match.groups() if match else (fields[0], ", ".join(fields[1:]))
        is_past_title = is_past_title or has_marker_sign(expression)
        if is_past_title:
            yield DefinitionRow(row_number, " ".join(name.split()), expression)


def _parse_grid_sign(field: str) -> int:
    """Return 1 or -1 if the grid's `field` is that number or its sign, or else 0."""
    text = normalise_signs(field).replace(",", ".")
    value = float(text) if NUMBER_PATTERN.fullmatch(text) else SIGN_BY_SYMBOL.get(text, 0)
    return int(value) if value in (1, -1) else 0


def _parse_grid(
    path: Path, header: Sequence[str], marker_columns: Sequence[int], body: Mapping[int, Mapping[int, str]]
) -> Iterator[DefinitionRow]:
    """Yield a definition for each row of `body`, which holds fields by row number and column index.

    Positive markers are required, and negative markers optional. The names are in the first non-empty column
    outside `marker_columns`; any further columns are comments.
    """
    text_columns = [
        column
        for column in range(len(header))
        if column not in marker_columns and any(row.get(column) for row in body.values())
    ]
    name_column = text_columns[0] if text_columns else -1
    for row_number, row in body.items():
        name = " ".join(row.get(name_column, "").split())
        if name.casefold() == "total":
            continue
        terms = []
        for column in marker_columns:
            marker = re.sub(r"[\s(),;+]+", "_", header[column]).strip("_")
            field = row.get(column, "")
            if sign := _parse_grid_sign(field):
                terms.append(f"{marker}+" if sign > 0 else f"({marker}-)")
            elif field.casefold() not in UNSIGNED_GRID_VALUES:
                raise HalxError(
                    f'{path}, row {row_number}: {header[column]} is "{field}". Write 1, -1 or nothing.'
                )
        yield DefinitionRow(row_number, name, " ".join(terms))
