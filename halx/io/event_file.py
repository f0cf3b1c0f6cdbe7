"""The base class of FCS and CSV readers: events as fixed-width records on disk, read in chunks."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from threading import Lock
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from halx.errors import HalxError
from halx.io.formats import EventFileHeader
from halx.numerics.arrays import Int64Array, UInt8Array

type RowSelection = slice | np.ndarray

# A chunk and the arrays derived from it fit in the processor's cache.
CHUNK_BYTES = 2**20
# Reading through a gap of up to this size costs less than another system call.
MAX_GAP_BYTES = 2**14


class _RecordStream(NamedTuple):
    """An open stream of records, the byte offset of the first, and the lock that guards a seek and read."""

    stream: IO[bytes]
    offset: int
    lock: Lock


class EventFile(ABC):
    """One sample's events. Opening reads only the header, and memory use is proportional to the rows requested.

    `record_bytes` is the size of one stored event, and `dtype` the narrowest float type that holds its values.
    """

    def __init__(self, header: EventFileHeader, record_bytes: int, dtype: DTypeLike):
        self.header = header
        self.path = header.path
        self.channels = header.channels
        self.markers = header.markers
        self.keywords = header.keywords
        self.more_datasets = header.more_datasets
        self.dtype = np.dtype(dtype)
        #: The indices of this sample's rows, if the file holds several samples.
        self.selected_rows: np.ndarray | None = None
        self._record_bytes = record_bytes
        self._record_stream: _RecordStream | None = None

    @property
    @abstractmethod
    def n_stored_events(self) -> int:
        """The number of events in the file, whether or not they are in `selected_rows`."""

    @property
    def n_events(self) -> int:
        """The number of events of this sample."""
        return self.n_stored_events if self.selected_rows is None else len(self.selected_rows)

    @abstractmethod
    def _open_records(self) -> tuple[IO[bytes], int]:
        """Return a seekable stream of records, and the byte offset of the first."""

    @abstractmethod
    def _decode_records(self, records: UInt8Array, columns: tuple[int, ...], out: np.ndarray) -> None:
        """Write the scale values of `columns` of the (events, bytes) `records` to `out`, (events, columns)."""

    def read_events(
        self,
        rows: RowSelection = slice(None),
        columns: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
    ) -> np.ndarray:
        """Return scale values, with shape (events, columns).

        `rows` is a slice or an array of event indices. `columns` are channel indices, by default all of them.
        `dtype` defaults to the file's.
        """
        column_indices = tuple(range(len(self.channels)) if columns is None else columns)
        shape = (self.count_events(rows), len(column_indices))
        values = np.empty(shape, self.dtype if dtype is None else dtype)
        for _ in self.iter_chunks(rows, column_indices, values):
            pass
        return values

    def count_events(self, rows: RowSelection) -> int:
        """Return the number of events that `rows` selects."""
        self._load_records()  # a gzipped file's length is only known, and validated, after decompression
        return len(range(self.n_events)[rows]) if isinstance(rows, slice) else len(rows)

    def iter_chunks(
        self, rows: RowSelection, columns: tuple[int, ...], out: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the scale values of `rows` and `columns` in cache-sized chunks of shape (events, columns).

        If `out` is given, it receives all the values, and the chunks are views of it.
        """
        row_indices = range(self.n_events)[rows] if isinstance(rows, slice) else self._validate_rows(rows)
        if self.selected_rows is not None:
            row_indices = self.selected_rows[rows]
        chunk_size = max(1, CHUNK_BYTES // self._record_bytes)
        buffer = np.empty((min(chunk_size, len(row_indices)), self._record_bytes), np.uint8)
        for start in range(0, len(row_indices), chunk_size):
            chunk_rows = row_indices[start : start + chunk_size]
            if out is None:
                chunk = np.empty((len(chunk_rows), len(columns)), self.dtype)
            else:
                chunk = out[start : start + chunk_size]
            records = buffer[: len(chunk_rows)]
            if isinstance(chunk_rows, range) and chunk_rows.step == 1:
                self._read_contiguous_rows(chunk_rows.start, records)
            else:
                self._read_scattered_rows(np.asarray(chunk_rows), records, chunk_size)
            with np.errstate(all="ignore"):  # an overflow becomes infinity, which callers check for
                self._decode_records(records, columns, chunk)
            yield chunk

    def _load_records(self) -> _RecordStream:
        """Return the stream of records, opening it on the first call."""
        if self._record_stream is None:
            try:
                stream, offset = self._open_records()
            except OSError as error:
                raise HalxError(
                    f"{self.path}: cannot be unpacked: {error.strerror}. "
                    "Set TMPDIR to a directory with enough free space."
                ) from None
            weakref.finalize(self, stream.close)
            self._record_stream = _RecordStream(stream, offset, Lock())
        return self._record_stream

    def _validate_rows(self, rows: np.ndarray) -> Int64Array:
        """Return `rows` as int64, or raise IndexError if they are not valid event indices."""
        rows = np.asarray(rows)
        if len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= self.n_events):
            raise IndexError(f"rows must be integers from 0 to {self.n_events - 1}")
        return rows.astype(np.int64, copy=False)

    def _read_contiguous_rows(self, first_row: int, records: UInt8Array) -> None:
        """Fill the (events, bytes) `records` with consecutive stored rows, starting at `first_row`."""
        stream, offset, lock = self._load_records()
        with lock:
            stream.seek(offset + first_row * self._record_bytes)
            byte_count = stream.readinto(records.data)  # type: ignore[attr-defined]
        if byte_count != records.nbytes:
            raise HalxError(f"{self.path}: became shorter while it was being read. Run again.")

    def _read_scattered_rows(self, rows: np.ndarray, records: UInt8Array, max_span: int) -> None:
        """Fill `records` with the stored `rows`. Nearby rows share one read, of at most `max_span` rows."""
        gaps = np.diff(rows)
        starts_new_read = (
            (gaps < 0) | (gaps * self._record_bytes > MAX_GAP_BYTES) | (np.diff(rows // max_span) != 0)
        )
        boundaries = [0, *(np.flatnonzero(starts_new_read) + 1).tolist(), len(rows)]
        buffer = np.empty((max_span, self._record_bytes), np.uint8)
        for start, stop in pairwise(boundaries):
            first_row = int(rows[start])
            if stop - start == 1:
                self._read_contiguous_rows(first_row, records[start:stop])
            else:
                self._read_contiguous_rows(first_row, buffer[: rows[stop - 1] - first_row + 1])
                records[start:stop] = buffer[rows[start:stop] - first_row]
