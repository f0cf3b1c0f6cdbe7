"""Read the panel: each marker's channel, role and transform."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from halx.errors import HalxError, format_suggestions, raise_if_problems
from halx.io.text import MISSING_VALUE_TOKENS, parse_number
from halx.io.user_tables import TableRow, read_table

ROLE_BY_SPELLING = {"type": "type", "state": "state", "ignore": "ignore", "none": "ignore"}
TRANSFORM_BY_SPELLING = {
    "arcsinh": "arcsinh",
    "asinh": "arcsinh",
    "logicle": "logicle",
    "none": "none",
    "linear": "none",
}
COLUMN_ALIASES = {
    "antigen": "marker",
    "fcs_colname": "channel",
    "marker_class": "role",
    "transformation": "transform",
}
LOGICLE_DECADES = 4.5
PARAMETERS_BY_TRANSFORM = {"arcsinh": ("cofactor",), "logicle": ("logicle_t", "logicle_w"), "none": ()}
PARAMETER_BOUNDS = {"cofactor": (1e-6, 1e9), "logicle_t": (1, 1e12), "logicle_w": (0, LOGICLE_DECADES / 2)}


@dataclass(frozen=True)
class Marker:
    """A row of the panel.

    `channel` is empty unless the panel pins the marker to a channel. `transform` uses only its parameters in
    PARAMETERS_BY_TRANSFORM. `also_named` has other names that files may give the channel, separated by semicolons.
    """

    name: str
    channel: str = ""
    role: str = "type"
    transform: str = "arcsinh"
    cofactor: float = 5.0
    logicle_t: float = 262144.0
    logicle_w: float = 0.5
    also_named: str = ""


def read_panel(path: str | Path) -> list[Marker]:
    """Return the markers of the panel at `path` in file order, including the ignored ones."""
    optional_columns = ("channel", "role", "transform", "also_named", *PARAMETER_BOUNDS)
    rows = read_table(path, ("marker",), optional_columns, COLUMN_ALIASES)
    # If some rows say "type", a blank role is ambiguous and has no default.
    default_role = "" if any(row.get("role", "").casefold() == "type" for row in rows) else "type"
    markers = []
    problems = []
    first_row_numbers: dict[str, int] = {}
    for row in rows:
        try:
            marker = _parse_marker(row, default_role)
        except ValueError as error:
            problems.append(f"{path}, row {row.row_number}: {error}")
            continue
        markers.append(marker)
        if (
            marker.role != "ignore"
            and first_row_numbers.setdefault(marker.name, row.row_number) != row.row_number
        ):
            problems.append(
                f'{path}, rows {first_row_numbers[marker.name]}, {row.row_number}: marker "{marker.name}" is '
                "repeated. Give each its own name, and its channel."
            )
    raise_if_problems(problems)
    if any(marker.cofactor != Marker.cofactor for marker in markers):
        raise_if_problems(
            f"{path}, row {row.row_number}: cofactor is blank, while other rows set their own. Fill it in."
            for row, marker in zip(rows, markers, strict=True)
            if marker.transform == "arcsinh" and row["cofactor"].casefold() in MISSING_VALUE_TOKENS
        )
    if not any(marker.role == "type" for marker in markers):
        raise HalxError(f'{path}: no marker has the role "type". Clusters are defined by the type markers.')
    return markers


def _parse_marker(row: TableRow, default_role: str) -> Marker:
    """Return the marker in `row`, with `default_role` if its role is blank. Raise ValueError if it is invalid."""
    channel = row.get("channel", "")
    if channel.casefold() in MISSING_VALUE_TOKENS:
        channel = ""
    name = row["marker"] or channel
    role = _parse_choice("role", row.get("role") or default_role, ROLE_BY_SPELLING)
    if role == "ignore":
        return Marker(name, channel, role, "none")
    if not name:
        raise ValueError("marker is blank. Name it, or remove the row.")
    transform = _parse_choice("transform", row.get("transform") or "arcsinh", TRANSFORM_BY_SPELLING)
    parameters = {
        column: _parse_parameter(column, row[column])
        for column in PARAMETERS_BY_TRANSFORM[transform]
        if row.get(column, "").casefold() not in MISSING_VALUE_TOKENS
    }
    return Marker(name, channel, role, transform, **parameters, also_named=row.get("also_named", ""))


def _parse_choice(column: str, text: str, value_by_spelling: Mapping[str, str]) -> str:
    """Return the value of `text` in `value_by_spelling`, ignoring case; or raise a ValueError that names `column`."""
    if text.casefold() not in value_by_spelling:
        choices = list(dict.fromkeys(value_by_spelling.values()))
        raise ValueError(
            f'{column} is "{text}", not one of {", ".join(choices)}.{format_suggestions(text, choices)}'
        )
    return value_by_spelling[text.casefold()]


def _parse_parameter(column: str, text: str) -> float:
    """Return `text` as a number within the bounds of the transform parameter `column`, or raise ValueError."""
    try:
        value = parse_number(text)
    except ValueError as error:
        raise ValueError(f"{column} {error}.") from None
    low, high = PARAMETER_BOUNDS[column]
    if not low <= value <= high:
        raise ValueError(f"{column} is {text}, but must be between {low:g} and {high:g}.")
    return value
