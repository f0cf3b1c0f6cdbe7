"""Read the events of FCS 2.0 to 3.2 files, plain or gzipped."""

import warnings
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from halx.io.column_gather import gather_columns
from halx.io.event_file import CHUNK_BYTES, EventFile
from halx.io.fcs.data_layout import ChannelFormat
from halx.io.fcs.header import FcsHeader
from halx.io.streams import open_binary_stream
from halx.numerics.arrays import UInt8Array

# How far past the DATA segment a gzipped file is decompressed, to reach its checksum.
MAX_TRAILING_BYTES = 2**28


@dataclass(frozen=True)
class FcsSample:
    """A whole FCS data set.

    `events` holds scale values, with shape (events, channels). `channels` has each $PnN, and `markers` each $PnS
    or "". `more_datasets` is whether further data sets follow in the file.
    """

    events: np.ndarray
    channels: list[str]
    markers: list[str]
    keywords: dict[str, str]
    more_datasets: bool


def read_fcs(path: str | Path) -> FcsSample:
    """Read the first data set of the FCS file at `path`, and warn if it has more. No compensation is applied."""
    fcs_file = FcsFile(FcsHeader(Path(path)))
    if fcs_file.more_datasets:
        warnings.warn(f"{path} holds more than one data set; the first was read.", stacklevel=2)
    return FcsSample(
        fcs_file.read_events(), fcs_file.channels, fcs_file.markers, fcs_file.keywords, fcs_file.more_datasets
    )


def _convert_to_scale(values: np.ndarray, channel_format: ChannelFormat) -> np.ndarray:
    """Return the scale values of one channel's stored `values`, by undoing log amplification and gain."""
    if channel_format.decades_per_step:
        values = 10.0 ** (values * channel_format.decades_per_step)
    return values if channel_format.scale_factor == 1 else values * np.float64(channel_format.scale_factor)


@lru_cache(maxsize=32)
def _build_lookup_table(channel_format: ChannelFormat, dtype: np.dtype) -> np.ndarray:
    """Return the scale value of every integer that `channel_format` can store. A lookup is faster than a power."""
    return _convert_to_scale(np.arange(channel_format.bit_mask + 1), channel_format).astype(dtype)


def _fits_float32(channel_format: ChannelFormat) -> bool:
    """Return whether float32 represents every stored value of `channel_format` exactly."""
    return channel_format.byte_width == 4 if channel_format.is_float else channel_format.bit_mask < 2**24


class FcsFile(EventFile):
    """The events of the FCS data set that `header` describes. With `scaled=False`, values are as stored."""

    header: FcsHeader

    def __init__(self, header: FcsHeader, scaled: bool = True):
        formats = [
            channel_format if scaled else channel_format._replace(decades_per_step=0.0, scale_factor=1.0)
            for channel_format in header.channel_formats
        ]
        dtype = np.float32 if all(map(_fits_float32, formats)) else np.float64
        super().__init__(header, header.record_bytes, dtype)
        self._channel_formats = formats
        byte_widths = [channel_format.byte_width for channel_format in formats]
        self._byte_offsets = list(accumulate(byte_widths, initial=0))
        self._is_float_matrix = set(formats) in ({ChannelFormat(True, 4)}, {ChannelFormat(True, 8)})

    def copy_without_gain(self) -> FcsFile:
        """Return a reader of the same events that does not divide linear channels by their gain."""
        reader = copy(self)
        reader._channel_formats = [
            channel_format if channel_format.decades_per_step else channel_format._replace(scale_factor=1.0)
            for channel_format in self._channel_formats
        ]
        return reader

    @property
    def n_stored_events(self) -> int:
        """The number of events in the DATA segment."""
        return self.header.n_events

    def _open_records(self) -> tuple[IO[bytes], int]:
        """Return the file, or a decompressed temporary copy of it, and the offset of its DATA segment."""
        with open_binary_stream(self.path) as stream:
            if not self.header.is_gzipped:
                return self.path.open("rb", buffering=0), self.header.data_start
            # Decompress once, because a sample is read several times and in random order.
            decompressed = TemporaryFile()  # noqa: SIM115  (closed with this object)
            while decompressed.tell() < self.header.data_end and (chunk := stream.read(CHUNK_BYTES)):
                decompressed.write(chunk)
            # gzip verifies its checksum at the end of the stream, which is seldom far beyond the events.
            stream.seek(self.header.data_end + MAX_TRAILING_BYTES)
            decompressed.flush()
        self.header.validate_length(decompressed.tell())
        return decompressed, self.header.data_start

    def _decode_records(self, records: UInt8Array, columns: tuple[int, ...], out: np.ndarray) -> None:
        """Write the scale values of `columns` of the (events, bytes) `records` to `out`, (events, columns)."""
        if self._is_float_matrix:
            stored_dtype = f"{self.header.byte_order}f{self._channel_formats[0].byte_width}"
            gather_columns(records.view(stored_dtype), columns, out)
            return
        for output_index, column in enumerate(columns):
            channel_format = self._channel_formats[column]
            values = self._extract_stored_values(records, column)
            if channel_format.decades_per_step and channel_format.bit_mask < 2**16:
                out[:, output_index] = _build_lookup_table(channel_format, out.dtype).take(values)
            else:
                out[:, output_index] = _convert_to_scale(values, channel_format)

    def _extract_stored_values(self, records: UInt8Array, column: int) -> np.ndarray:
        """Return the unscaled values of the channel `column` in `records`, with unused integer bits masked."""
        channel_format = self._channel_formats[column]
        byte_order = self.header.byte_order
        offset = self._byte_offsets[column]
        field = records[:, offset : offset + channel_format.byte_width]
        if channel_format.is_float:
            return field.view(f"{byte_order}f{channel_format.byte_width}")[:, 0]
        if channel_format.byte_width not in (1, 2, 4, 8):
            padding = 8 - channel_format.byte_width
            field = np.pad(field, ((0, 0), (0, padding) if byte_order == "<" else (padding, 0)))
        return field.view(f"{byte_order}u{field.shape[1]}")[:, 0] & channel_format.bit_mask
