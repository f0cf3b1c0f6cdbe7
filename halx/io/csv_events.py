"""Read events from a CSV file: a header of channel names, then one row per event."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import numpy as np

from halx.errors import HalxError
from halx.io.column_gather import gather_columns
from halx.io.csv_header import CsvHeader
from halx.io.event_file import EventFile
from halx.io.limits import MAX_EVENTS, MAX_UNPACKED_BYTES
from halx.io.streams import open_binary_stream
from halx.io.text import MISSING_VALUE_TOKENS, NUMBER_PATTERN, THOUSANDS_REGEX
from halx.numerics.arrays import Float64Array, UInt8Array

if TYPE_CHECKING:
    from pyarrow import RecordBatch, StringArray
    from pyarrow.csv import InvalidRow


class CsvFile(EventFile):
    """The events of the CSV file that `header` describes, parsed on first use into a temporary float64 file."""

    header: CsvHeader

    def __init__(self, header: CsvHeader):
        super().__init__(header, 8 * len(header.channels), np.float64)
        # For each non-numeric column, a description of its first invalid value, for error messages.
        self._invalid_value_by_column: dict[int, str] = {}
        self._parsed_event_count = 0

    @property
    def n_stored_events(self) -> int:
        """The number of events in the file, which requires parsing it."""
        self._load_records()
        return self._parsed_event_count

    def is_numeric_column(self, column: int) -> bool:
        """Return whether every value at the index `column` is a number or missing."""
        self._load_records()
        return column not in self._invalid_value_by_column

    def iter_text_column(self, column: int) -> Iterator[str]:
        """Yield the unparsed text at the index `column`, such as a population name, for each selected event."""
        texts = (text for batch in self._iter_text_batches() for text in batch[column].to_pylist())
        if self.selected_rows is None:
            return texts
        return compress(texts, np.isin(range(self.n_stored_events), self.selected_rows))

    def _iter_text_batches(self) -> Iterator[list[StringArray]]:
        """Yield batches of non-empty rows, each as one Arrow string array per channel."""
        import pyarrow as pa
        from pyarrow import csv

        field_names = [str(field_index) for field_index in range(self.header.field_count)]
        read_options = csv.ReadOptions(
            column_names=field_names,
            skip_rows=self.header.header_row_index + 1,
            encoding=self.header.encoding,
            use_threads=False,
        )
        parse_options = csv.ParseOptions(
            delimiter=self.header.delimiter, invalid_row_handler=_handle_invalid_row
        )
        convert_options = csv.ConvertOptions(column_types=dict.fromkeys(field_names, pa.string()))
        with open_binary_stream(self.path) as stream:
            try:
                for batch in csv.open_csv(stream, read_options, parse_options, convert_options):
                    if stream.tell() > MAX_UNPACKED_BYTES:
                        raise HalxError(f"{self.path}: is above the limit of {MAX_UNPACKED_BYTES:,} bytes.")
                    yield _select_channel_fields(batch, self.header.channel_field_indices)
            except (pa.ArrowInvalid, UnicodeError) as error:
                raise HalxError(
                    f"{self.path}: {str(error)[:200]}. Each row needs one value per column."
                ) from None

    def _open_records(self) -> tuple[IO[bytes], int]:
        """Parse the whole file into a temporary file of float64 records, which start at offset 0."""
        records_file = TemporaryFile()  # noqa: SIM115  (closed with this object)
        self._parsed_event_count = 0
        for batch in self._iter_text_batches():
            values = np.column_stack(
                [self._parse_column(texts, column) for column, texts in enumerate(batch)]
            )
            records_file.write(values.data)
            self._parsed_event_count += len(values)
            if self._parsed_event_count > MAX_EVENTS:
                raise HalxError(f"{self.path}: has more than the limit of {MAX_EVENTS:,} events. Split it.")
        records_file.flush()
        return records_file, 0

    def _parse_column(self, texts: StringArray, column: int) -> Float64Array:
        """Return one batch's `texts` as numbers, or as NaN once `column` has had a non-numeric value."""
        import pyarrow as pa

        if column not in self._invalid_value_by_column:
            try:
                return _parse_numbers(texts, self.header.delimiter)
            except pa.ArrowInvalid:
                self._invalid_value_by_column[column] = self._describe_invalid_value(texts.to_pylist())
        return np.full(len(texts), np.nan)

    def _describe_invalid_value(self, texts: list[str]) -> str:
        """Return the text and event number of the first non-number in `texts`, else of the first with a comma."""
        candidates = [
            (bool(NUMBER_PATTERN.fullmatch(text)), row_index, text)
            for row_index, text in enumerate(texts)
            if text.casefold() not in MISSING_VALUE_TOKENS
            and ("," in text or not NUMBER_PATTERN.fullmatch(text))
        ]
        _, row_index, text = min(candidates, default=(False, 0, texts[0]))
        return f'"{text[:40]}" (event {self._parsed_event_count + row_index + 1:,})'

    def _decode_records(self, records: UInt8Array, columns: tuple[int, ...], out: np.ndarray) -> None:
        """Copy `columns` of `records` to `out`. Raise if one of them is not numeric."""
        for column in self._invalid_value_by_column.keys() & columns:
            raise HalxError(
                f'{self.path}: column "{self.channels[column]}" holds {self._invalid_value_by_column[column]}. '
                "Write plain numbers, with a decimal point and no thousands separator."
            )
        gather_columns(records.view(np.float64), columns, out)


def _handle_invalid_row(row: InvalidRow) -> str:
    """Return Arrow's action for a `row` with the wrong field count: "skip" if it is empty, else "error"."""
    return "error" if row.text.strip(',;|" \t\x1a') else "skip"


def _select_channel_fields(batch: RecordBatch, field_indices: list[int]) -> list[StringArray]:
    """Return the trimmed columns of `batch` at `field_indices`, without the rows in which every field is empty."""
    import pyarrow.compute as pc

    fields = [pc.utf8_trim(field, ' "\xa0\t') for field in batch.columns]
    row_lengths = sum(np.from_dlpack(pc.binary_length(field)) for field in fields)
    if np.all(row_lengths > 0):
        return [fields[index] for index in field_indices]
    has_text = pc.not_equal(pc.binary_join_element_wise(*fields, ""), "")
    return [fields[index].filter(has_text) for index in field_indices]


def _parse_numbers(texts: StringArray, delimiter: str) -> np.ndarray:
    """Return `texts` as float64, or raise ArrowInvalid. Missing values become NaN.

    A comma is a decimal mark, unless it could be a thousands separator in a file with this `delimiter`.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    with suppress(pa.ArrowInvalid):  # fast path, for plain numbers
        return np.from_dlpack(texts.cast(pa.float64()))
    is_missing = pc.is_in(pc.utf8_lower(texts), pa.array(sorted(MISSING_VALUE_TOKENS)))
    texts = pc.if_else(is_missing, "nan", texts)
    comma_texts = texts.filter(pc.match_substring(texts, ","))
    could_be_thousands = (
        delimiter != ";" and pc.all(pc.match_substring_regex(comma_texts, f"^{THOUSANDS_REGEX}$")).as_py()
    )
    if not could_be_thousands and not pc.any(pc.match_substring(texts, ".")).as_py():
        texts = pc.replace_substring(texts, ",", ".")
    return np.from_dlpack(texts.cast(pa.float64()))
