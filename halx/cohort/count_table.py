"""Read an external table of cell counts, for the variability analysis."""

from dataclasses import dataclass
from pathlib import Path

from halx.cohort.marker_names import normalise_name
from halx.cohort.sample_sheet import SHEET_COLUMN_ALIASES
from halx.errors import HalxError, raise_if_problems
from halx.io.text import MISSING_VALUE_TOKENS, NUMBER_PATTERN, parse_number
from halx.io.user_tables import TableRow, read_table

COLUMN_ALIASES = {
    **SHEET_COLUMN_ALIASES,
    **{name: name for name in ("sample", "population", "cells")},
    **dict.fromkeys(("total", "total_events", "total_cells"), "events"),
    "count": "cells",
}
METADATA_COLUMNS = {
    "sample",
    "subject",
    "centre",
    "events",
    "replicate",
    "group",
    "batch",
    "file",
    "labels",
    "age",
}


@dataclass(frozen=True)
class FractionMeasurement:
    """One population's fraction of one sample's events. `fraction` is NaN if the count is missing."""

    subject: str
    centre: str
    fraction: float


def read_count_table(path: str | Path) -> dict[str, list[FractionMeasurement]]:
    """Return the measurements in the table at `path`, by population.

    A wide table has a column for each population. A long table has the columns `population` and `cells`.
    """
    rows = read_table(path, ("subject", "centre", "events"), aliases=COLUMN_ALIASES, keep_names=True)
    if not rows:
        raise HalxError(f"{path}: holds no counts. Add a row for each sample.")
    is_long_format = "population" in rows[0]
    count_columns = [
        column
        for column in rows[0]
        if _is_count_column(column, rows) and (column == "cells" or not is_long_format)
    ]
    if not count_columns:
        raise HalxError(
            f'{path}: holds no counts. Add a column for each population, or the columns "population" and "cells".'
        )
    measurements: dict[str, list[FractionMeasurement]] = {}
    problems = _find_metadata_problems(rows)
    for row in rows:
        try:
            event_count = _parse_count(row, "events")
            if not event_count > 0:
                raise ValueError("events must be the sample's number of cells, above 0")
            for column in count_columns:
                cell_count = _parse_count(row, column)
                if cell_count > event_count:
                    raise ValueError(
                        f'"{column}" has {cell_count:.0f} cells, but events is {event_count:.0f}'
                    )
                population = row["population"] if is_long_format else column
                measurement = FractionMeasurement(row["subject"], row["centre"], cell_count / event_count)
                measurements.setdefault(population, []).append(measurement)
        except ValueError as error:
            problems.append(f"row {row.row_number}: {error}.")
    raise_if_problems(f"{path}, {problem}" for problem in problems)
    return measurements


def _is_count_column(column: str, rows: list[TableRow]) -> bool:
    """Return whether `column` has a number in any of `rows`, and is not one of METADATA_COLUMNS."""
    if normalise_name(column) in METADATA_COLUMNS:
        return False
    return any(NUMBER_PATTERN.fullmatch(row[column]) for row in rows)


def _parse_count(row: TableRow, column: str) -> float:
    """Return the non-negative integer in `column` of `row`, or NaN if it is missing. Otherwise raise ValueError."""
    if row[column].casefold() in MISSING_VALUE_TOKENS:
        return float("nan")
    try:
        count = parse_number(row[column])
    except ValueError as error:
        raise ValueError(f'in "{column}", {error}') from None
    if count < 0 or not count.is_integer():
        raise ValueError(f'"{column}" is {row[column]}, which is no count of cells. Give whole numbers')
    return count


def _find_metadata_problems(rows: list[TableRow]) -> list[str]:
    """Return a message for each blank or inconsistently spelt identifier in `rows`, and each duplicate sample."""
    problems = []
    first_spellings: dict[tuple[str, str], str] = {}
    first_row_numbers: dict[tuple[str, ...], int] = {}
    for row in rows:
        for column in ("subject", "centre", "population"):
            if column not in row:
                continue
            value = row[column]
            if not value:
                problems.append(f"row {row.row_number}: {column} is blank. Fill it in, or remove the row.")
                continue
            # A population's punctuation is significant: CD4+ is not CD4-.
            normalised_value = value.casefold() if column == "population" else normalise_name(value)
            first_spelling = first_spellings.setdefault((column, normalised_value), value)
            if first_spelling != value:
                problems.append(
                    f'row {row.row_number}: {column} "{value}" is "{first_spelling}" above. Use one spelling.'
                )
        if row.get("sample"):
            key = tuple(row.get(column, "") for column in ("sample", "subject", "centre", "population"))
            first_row_number = first_row_numbers.setdefault(key, row.row_number)
            if first_row_number != row.row_number:
                problems.append(
                    f'rows {first_row_number}, {row.row_number}: sample "{row["sample"]}" is repeated. Keep one.'
                )
    return problems
