"""Read the phenotype table: named populations, each defined by the expression levels of markers."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from halx.cohort.marker_names import normalise_name, strip_conjugate
from halx.errors import HalxError, format_suggestions, raise_if_problems
from halx.io.text import MAX_HEADER_SEARCH_ROWS, parse_line, read_lines
from halx.io.user_tables import read_table

LEVEL_BY_SIGN = {"-": 1, "+": 2, "++": 3}
SIGN_PATTERN = re.compile(r"\++|-+")
DASHES_TO_HYPHEN = str.maketrans(dict.fromkeys("−–—‐‑‒―", "-"))
NAME_COLUMN_ALIASES = ("population", "population_name", "cell_type", "type", "phenotype_name")
COLUMN_ALIASES = {
    **dict.fromkeys(NAME_COLUMN_ALIASES, "name"),
    **dict.fromkeys(("definition", "marker", "corresponding_markers", "gates"), "markers"),
}
EXAMPLE_DEFINITION = '"CD4 T: CD4+ CD8-"'


class DefinitionRow(NamedTuple):
    """A population's name and its unparsed marker expression, such as "CD4+ CD8-", at a 1-based row of a file."""

    row_number: int
    name: str
    expression: str


def read_phenotypes(path: str | Path, markers: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return each phenotype in the table at `path`, as a level for some of `markers`: 1, 2 or 3 for -, + or ++."""
    phenotypes: dict[str, dict[str, int]] = {}
    problems = []
    for row in _read_definition_rows(Path(path), markers):
        try:
            if not row.name:
                raise HalxError(f"the phenotype has no name. Write it as {EXAMPLE_DEFINITION}.")
            if row.name in phenotypes:
                raise HalxError(f'"{row.name}" is listed twice. Give each phenotype its own name.')
            phenotypes[row.name] = parse_phenotype(row.expression, markers)
        except HalxError as error:
            problems.append(f"{path}, row {row.row_number}: {error}")
    raise_if_problems(problems)
    if not phenotypes:
        raise HalxError(f"{path}: lists no phenotype. Write one a line, as {EXAMPLE_DEFINITION}.")
    return phenotypes


def parse_phenotype(expression: str, markers: Sequence[str]) -> dict[str, int]:
    """Return the level (1, 2 or 3) of each of `markers` in an `expression` such as "CD4+ HLA-DR−" or "CD4+CD8-"."""
    levels: dict[str, int] = {}
    remaining = normalise_signs(expression)
    while remaining := remaining.lstrip(" \t,;/&"):
        sign_match = _find_sign_after_marker(remaining, markers)
        marker = find_marker(remaining[: sign_match.start()], markers)
        if sign_match[0] not in LEVEL_BY_SIGN:
            raise HalxError(f'"{remaining[: sign_match.end()]}" is no level. Use -, + or ++.')
        level = LEVEL_BY_SIGN[sign_match[0]]
        if levels.setdefault(marker, level) != level:
            raise HalxError(f'"{marker}" is given two levels. Keep one.')
        remaining = remaining[sign_match.end() :]
    if not levels:
        raise HalxError(f"the phenotype has no markers. Write it as {EXAMPLE_DEFINITION}.")
    return levels


def find_marker(name: str, markers: Sequence[str]) -> str:
    """Return the one of `markers` that `name` refers to. Raise if there is none, or more than one."""
    matches = find_matching_markers(name, markers)
    if len(matches) > 1:
        raise HalxError(f'"{name}" could be {" or ".join(matches)}. Write it as the panel does.')
    if not matches:
        raise _build_unknown_marker_error(name, markers)
    return matches[0]


def find_matching_markers(name: str, markers: Sequence[str]) -> list[str]:
    """Return the `markers` that equal `name`: exactly, else without case and punctuation, else without conjugate."""
    name = name.strip()
    if exact_matches := [marker for marker in markers if normalise_signs(marker) == normalise_signs(name)]:
        return exact_matches
    key = normalise_name(name)
    if not key or re.search(r"\+|-\W|-$|^-", name):  # normalisation would discard a sign
        return []
    if normalised_matches := [marker for marker in markers if normalise_name(marker) == key]:
        return normalised_matches
    return [marker for marker in markers if normalise_name(strip_conjugate(marker)) == key]


def normalise_signs(text: str) -> str:
    """Return `text` with superscript signs and Unicode dashes replaced by + and -."""
    return unicodedata.normalize("NFKC", text).translate(DASHES_TO_HYPHEN)


def has_marker_sign(text: str) -> bool:
    """Return whether `text` has a word followed by + or -, as a marker expression does and a title does not."""
    return bool(re.search(r"\w(\+|-(?!\w))", normalise_signs(text)))


def read_rows_with_header(path: Path, line_fields: Sequence[Sequence[str]]) -> list[DefinitionRow] | None:
    """Return the rows of the table at `path`, or None if it has no header for names and markers.

    `line_fields` has the fields of each line of the file.
    """
    heading_keys = set(map(normalise_name, ("name", "markers", "phenotype", *COLUMN_ALIASES)))
    name_heading_keys = set(map(normalise_name, ("name", *NAME_COLUMN_ALIASES)))
    for fields in line_fields[:MAX_HEADER_SEARCH_ROWS]:
        present_keys = set(map(normalise_name, fields)) & heading_keys
        if len(present_keys) > 1:
            # "Phenotype" is the heading of the names in some tables, and of the markers in others.
            aliases = {
                **COLUMN_ALIASES,
                "phenotype": "markers" if present_keys & name_heading_keys else "name",
            }
            rows = read_table(path, ("name", "markers"), aliases=aliases)
            return [
                DefinitionRow(row.row_number, " ".join(row["name"].split()), row["markers"]) for row in rows
            ]
    return None


def _find_sign_after_marker(expression: str, markers: Sequence[str]) -> re.Match[str]:
    """Return the sign that follows the first marker of `expression`. Raise if it starts with none of `markers`."""
    # A hyphen may be a sign or part of a name, so the longest name among `markers` takes precedence.
    for sign_match in reversed(list(SIGN_PATTERN.finditer(expression))):
        if find_matching_markers(expression[: sign_match.start()], markers):
            return sign_match
    word = expression.split()[0].rstrip(",;/")
    if word.rstrip("+-") == word or not word.strip("+-"):
        raise HalxError(f'"{word}" needs a marker and then one of -, + or ++.')
    raise _build_unknown_marker_error(word.rstrip("+-"), markers)


def _build_unknown_marker_error(name: str, markers: Sequence[str]) -> HalxError:
    """Return the error for a `name` that matches none of `markers`."""
    return HalxError(f'"{name}" is not among the markers in use.{format_suggestions(name, markers)}')


def _read_definition_rows(path: Path, markers: Sequence[str]) -> Iterator[DefinitionRow]:
    """Yield the definitions at `path`, from a table with a header or from bare `name: expression` lines."""
    line_fields = [list(filter(None, parse_line(path, line))) for line in read_lines(path)]
    if (rows := read_rows_with_header(path, line_fields)) is not None:
        yield from rows
        return
    marker_keys = tuple(map(normalise_name, markers))
    is_past_title = False
    for row_number, fields in enumerate(line_fields, 1):
        if not fields or fields[0].startswith("#"):
            continue
        line = ", ".join(fields)
        name, colon, expression = line.rpartition(":")
        if not colon:
            name = fields[0]
            expression = ", ".join(fields[1:])
        # Above the first phenotype, a line is a title unless the text after its name resembles markers.
        is_past_title = (
            is_past_title
            or has_marker_sign(expression)
            or normalise_signs(line).endswith(("+", "-"))
            or normalise_name(expression).startswith(marker_keys)
        )
        if is_past_title:
            yield DefinitionRow(row_number, " ".join(name.split()), expression)
