"""Read and validate the sample sheet, which has one row per sample."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

from halx.errors import HalxError, format_suggestions, raise_if_problems
from halx.io.file_parts import EventSource, FilePart
from halx.io.limits import MAX_SAMPLES
from halx.io.text import describe_missing_value
from halx.io.user_tables import TableRow, read_table

SheetRow = Mapping[str, str]  # one sample's values by column name

# These may not be blank: samples without a value would silently form one group, subject, batch or centre.
DESIGN_COLUMNS = ("subject", "group", "batch", "centre")
DONOR_COLUMN_PATTERN = re.compile(
    r"(subject|patient|donor|participant|individual|volunteer|person|mouse|animal|rat)[_.-]?(id|no|nr|number|name|code|#)?\.?"
    r"|pid|ptid|usubjid"
)
SHEET_COLUMN_ALIASES = {
    "sample_id": "sample",
    "sample_name": "sample",
    "file_name": "file",
    "subject_id": "subject",
    "center": "centre",
}
MAX_ROWS_PER_MESSAGE = 10
# Similar names are slow to find in a large directory, and the first few show the pattern.
MAX_FILES_WITH_SUGGESTIONS = 5


@dataclass(frozen=True)
class Sample:
    """A row of the sample sheet.

    `labels` is its file of manual labels, and `part` its events if `file` holds several samples. `columns` has the
    other values, such as subject and group, by lower-case column name. `subject_source` is the column that
    `columns["subject"]` was read from, which halx inferred unless it is "subject".
    """

    name: str
    file: Path
    labels: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    part: FilePart | None = None
    subject_source: str = "subject"

    @property
    def event_source(self) -> EventSource:
        """The argument for `open_events` that opens this sample's events."""
        return self.part or self.file


class _EventRange(NamedTuple):
    """The `events_where` interval that a sheet's `row` selects from its file."""

    low: float
    high: float
    row: TableRow


def make_sample_file_stem(name: str) -> str:
    """Return a portable file stem for the sample `name`: itself, if it is safe. Distinct names give distinct stems."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name) and "--" not in name and name[-1] != ".":
        return name
    readable_prefix = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48] or "sample"
    return f"{readable_prefix}--{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def pseudonymise_column(samples: Sequence[Sample], column: str) -> dict[str, str]:
    """Return a code for each sample's value of `column`, by sample name. A blank value stays blank.

    A code such as "cage[S01]" names the first sample, by name, that has the value. It therefore depends only on
    which samples share a value, and the owner of the sheet finds the value in that sample's row. The closing bracket
    keeps codes from being read as numbered animals or cages.
    """
    code_by_value = {"": ""}
    return {
        sample.name: code_by_value.setdefault(sample.columns[column], f"{column}[{sample.name}]")
        for sample in sorted(samples, key=lambda sample: sample.name)
    }


def read_samples(path: str | Path) -> list[Sample]:
    """Return the samples of the sheet at `path`, sorted by name. One error lists all of the sheet's problems."""
    path = Path(path)
    optional_columns = (*DESIGN_COLUMNS, "replicate", "labels", "events_where")
    rows = read_table(path, ("sample", "file"), optional_columns, SHEET_COLUMN_ALIASES)
    if not rows:
        raise HalxError(f"{path}: lists no samples. Add a row for each file.")
    if len(rows) > MAX_SAMPLES:
        raise HalxError(f"{path}: lists {len(rows):,} samples, above the limit of {MAX_SAMPLES:,}.")
    # Treating a donor's samples as independent subjects would overstate every finding.
    donor_column = "" if "subject" in rows[0] else _find_donor_column(rows)
    if donor_column:
        for row in rows:
            row["subject"] = row[donor_column]
    base_directory = path.absolute().parent
    samples = [_build_sample(row, base_directory, donor_column or "subject") for row in rows]
    problems = [
        *_find_missing_values(rows),
        *_find_inconsistent_names(rows),
        *_find_invalid_parts(rows, samples),
        *_find_duplicate_files(rows, samples),
        *_find_missing_files(rows, samples),
    ]
    raise_if_problems(f"{path}, {problem}" for problem in problems)
    return sorted(samples, key=lambda sample: sample.name)


def _build_sample(row: TableRow, base_directory: Path, subject_source: str) -> Sample:
    """Return the sample in `row`, with its paths resolved against `base_directory`."""
    file = _resolve_path(base_directory, row["file"])
    return Sample(
        name=row["sample"],
        file=file,
        labels=_resolve_path(base_directory, row["labels"]) if row.get("labels") else None,
        columns={
            column: _normalise_text(text)
            for column, text in row.items()
            if column not in ("sample", "file", "labels", "events_where")
        },
        part=FilePart.from_expression(file, row.get("events_where", "")),
        subject_source=subject_source,
    )


def _normalise_text(text: str) -> str:
    """Return `text` in Unicode form NFC, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _find_donor_column(rows: list[TableRow]) -> str:
    """Return the column with a donor-like name that has the most distinct values in `rows`, or "".

    A column that has blanks and no repeated value is skipped, because it groups no samples.
    """
    distinct_counts = {}
    for column in filter(DONOR_COLUMN_PATTERN.fullmatch, rows[0]):
        values = [row[column] for row in rows if row[column]]
        if len(values) == len(rows) or len(set(values)) < len(values):
            distinct_counts[column] = len(set(values))
    return max(distinct_counts, key=lambda column: distinct_counts[column], default="")


def _resolve_path(base_directory: Path, text: str) -> Path:
    """Return the path `text`, which may have backslashes or start with ~, resolved against `base_directory`."""
    # Path.expanduser would raise for a name such as "~x.fcs".
    return base_directory / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111


def _format_row_numbers(rows: list[TableRow]) -> str:
    """Return text such as "row 2" or "rows 2, 5" for `rows`, in ascending order."""
    row_numbers = sorted({row.row_number for row in rows})
    text = ", ".join(map(str, row_numbers[:MAX_ROWS_PER_MESSAGE]))
    if len(row_numbers) > MAX_ROWS_PER_MESSAGE:
        text += " and more"
    return f"rows {text}" if len(row_numbers) > 1 else f"row {text}"


def _group_duplicates(
    rows: list[TableRow], column: str, make_key: Callable[[str], str]
) -> list[list[TableRow]]:
    """Return each group of two or more `rows` whose non-blank values in `column` have the same `make_key`."""
    rows_by_key = defaultdict(list)
    for row in rows:
        if row.get(column):
            rows_by_key[make_key(row[column])].append(row)
    return [group for group in rows_by_key.values() if len(group) > 1]


def _find_missing_values(rows: list[TableRow]) -> Iterator[str]:
    """Yield a message for each blank, spreadsheet error or NA in the columns of `rows` that need a value."""
    for column in ("sample", "file", *DESIGN_COLUMNS):
        if blank_rows := [row for row in rows if row.get(column) == ""]:
            yield f"{_format_row_numbers(blank_rows)}: {column} is blank. Fill it in, or remove the row."
        # Samples whose subject or batch is NA would be treated as one subject or batch.
        check_missing_tokens = column in ("subject", "batch")
        for row in rows:
            if reason := describe_missing_value(row.get(column, ""), check_missing_tokens):
                yield f"row {row.row_number}: {column} {reason}."


def _find_inconsistent_names(rows: list[TableRow]) -> Iterator[str]:
    """Yield a message for each duplicate sample name in `rows`, and each design level with several spellings."""
    # On macOS, "a" and "A" would have the same output file.
    for group in _group_duplicates(rows, "sample", str.casefold):
        yield f'{_format_row_numbers(group)}: sample "{group[0]["sample"]}" is repeated. Give each its own name.'
    for column in DESIGN_COLUMNS:
        for group in _group_duplicates(
            rows, column, lambda text: unicodedata.normalize("NFKC", text).casefold()
        ):
            first_row_by_spelling = {_normalise_text(row[column]): row for row in reversed(group)}
            if len(first_row_by_spelling) > 1:
                spellings = " and ".join(f'"{spelling}"' for spelling in sorted(first_row_by_spelling))
                location = _format_row_numbers(list(first_row_by_spelling.values()))
                yield f"{location}: {column} is written both {spellings}. Use one spelling."


def _find_invalid_parts(rows: list[TableRow], samples: list[Sample]) -> Iterator[str]:
    """Yield a message for each of `rows` whose `events_where` could not be parsed into its sample's `part`."""
    for row, sample in zip(rows, samples, strict=True):
        if row.get("events_where") and not sample.part:
            yield (
                f'row {row.row_number}: events_where is "{row["events_where"]}". '
                "Write it as SampleID=3, or SampleID=2.5..3.5."
            )


def _find_duplicate_files(rows: list[TableRow], samples: list[Sample]) -> Iterator[str]:
    """Yield a message for each file whose events are in several `samples`. Files are compared by inode."""
    ranges_by_inode = defaultdict(list)
    for row, sample in zip(rows, samples, strict=True):
        if os.path.isfile(sample.file):  # noqa: PTH113
            status = sample.file.stat()
            low, high = (sample.part.low, sample.part.high) if sample.part else (-inf, inf)
            ranges_by_inode[status.st_dev, status.st_ino].append(_EventRange(low, high, row))
    for ranges in ranges_by_inode.values():
        overlapping_rows = []
        for lower, upper in pairwise(sorted(ranges, key=lambda interval: (interval.low, interval.high))):
            if upper.low <= lower.high:
                overlapping_rows += [lower.row, upper.row]
        if overlapping_rows:
            yield (
                f'{_format_row_numbers(overlapping_rows)}: file "{ranges[0].row["file"]}" '
                "is repeated, so its cells would count twice."
            )


def _find_missing_files(rows: list[TableRow], samples: list[Sample]) -> Iterator[str]:
    """Yield a message, with similar file names, for each event or label file of `samples` that does not exist."""
    missing_count = 0
    for row, sample in zip(rows, samples, strict=True):
        for column, path in (("file", sample.file), ("labels", sample.labels)):
            if path and row[column] and not os.path.isfile(path):  # noqa: PTH113  (Path's raises on a long name)
                missing_count += 1
                sibling_names: list[str] = []
                if missing_count <= MAX_FILES_WITH_SUGGESTIONS:
                    _, _, sibling_names = next(os.walk(path.parent), ("", [], []))
                suggestions = format_suggestions(path.name, sibling_names)
                yield f'row {row.row_number}: there is no file "{path}".{suggestions}'
