"""The metadata of one data set in an FCS file."""

import math
import re
from gzip import GzipFile
from pathlib import Path

from halx.errors import HalxError
from halx.io.fcs.data_layout import (
    locate_events,
    parse_byte_order,
    parse_channel_count,
    parse_channel_format,
    parse_positive_number,
)
from halx.io.fcs.text_segment import parse_unsigned_integer, read_segments
from halx.io.limits import MAX_UNPACKED_BYTES
from halx.io.streams import open_binary_stream


class FcsHeader:
    """The keywords, channels and DATA layout of the data set at byte `dataset_offset` of the FCS file at `path`.

    `data_start` and `data_end` are byte offsets in the decompressed file. `is_uncompensated` is True only if the
    values are known not to be compensated.
    """

    def __init__(self, path: Path, dataset_offset: int = 0):
        self.path = path
        with open_binary_stream(path) as stream:
            self.is_gzipped = isinstance(stream, GzipFile)
            try:
                segments = read_segments(stream, dataset_offset)
                keywords = segments.keywords
                channel_numbers = range(1, parse_channel_count(keywords) + 1)
                self.byte_order = parse_byte_order(keywords)
                self.channel_formats = [parse_channel_format(keywords, number) for number in channel_numbers]
                self.record_bytes = sum(channel_format.byte_width for channel_format in self.channel_formats)
                data_offset, self.n_events = locate_events(segments, self.record_bytes)
            except HalxError as error:
                raise HalxError(f"{path}: {error}") from None
        self.keywords = keywords
        self.keyword_spellings = segments.keyword_spellings
        self.data_start = dataset_offset + data_offset
        self.data_end = self.data_start + self.n_events * self.record_bytes
        if not self.is_gzipped:
            self.validate_length(path.stat().st_size)
        elif self.data_end > MAX_UNPACKED_BYTES:
            raise HalxError(
                f"{path}: unpacks to {self.data_end:,} bytes, above the limit of {MAX_UNPACKED_BYTES:,}. "
                "Unpack it with gunzip."
            )
        self.channels = [keywords.get(f"$P{number}N") or f"P{number}" for number in channel_numbers]
        self.markers = [keywords.get(f"$P{number}S", "") for number in channel_numbers]
        self.more_datasets = parse_unsigned_integer(keywords.get("$NEXTDATA", "")) > 0
        self.is_uncompensated = False

    def get_saturation_value(self, column: int) -> float:
        """Return the scale value of a saturated detector, $PnR − 1, for the channel at the index `column`."""
        channel_format = self.channel_formats[column]
        max_stored_value = parse_positive_number(self.keywords.get(f"$P{column + 1}R", "")) - 1
        if max_stored_value < 255:  # transformed values have an arbitrary range
            return math.inf
        if channel_format.decades_per_step:
            decades = min(max_stored_value * channel_format.decades_per_step, 38)
            return channel_format.scale_factor * 10**decades
        return channel_format.scale_factor * max_stored_value

    def validate_length(self, file_bytes: int) -> None:
        """Raise if a decompressed size of `file_bytes` is too small to hold the last event."""
        if file_bytes < self.data_end:
            stored_count = max(0, file_bytes - self.data_start) // self.record_bytes
            raise HalxError(
                f"{self.path}: is cut short: $TOT gives {self.n_events:,} events but the file holds "
                f"{stored_count:,}. Copy or export it again."
            )


def select_full_resolution_header(first: FcsHeader) -> FcsHeader:
    """Return the second data set's header if `first` is the low-resolution copy in an LMD file, or else `first`.

    Beckman's LMD files hold their events twice: in 10 bits for display, then at full resolution. The second data
    set has no marker names or compensation settings, so it inherits them from `first`.
    """
    is_low_resolution = all(
        not channel_format.is_float and channel_format.bit_mask < 2**10
        for channel_format in first.channel_formats
    )
    if not (first.more_datasets and is_low_resolution):
        return first
    try:
        second = FcsHeader(first.path, parse_unsigned_integer(first.keywords["$NEXTDATA"]))
    except HalxError:  # the first data set is readable without the second
        return first
    is_full_resolution = any(
        channel_format.is_float or channel_format.bit_mask >= 2**16
        for channel_format in second.channel_formats
    )
    if second.n_events != first.n_events or not is_full_resolution:
        return first
    marker_by_detector = {
        _parse_detector_name(channel): marker
        for channel, marker in zip(first.channels, first.markers, strict=True)
        if marker != channel
    }
    second.markers = [
        marker if marker not in ("", channel) else marker_by_detector.get(_parse_detector_name(channel), "")
        for channel, marker in zip(second.channels, second.markers, strict=True)
    ]
    inherited_keywords = {
        key: value for key, value in first.keywords.items() if key.startswith(("$DFC", "$CYT"))
    }
    second.keywords = inherited_keywords | second.keywords
    second.is_uncompensated = True
    return second


def _parse_detector_name(channel: str) -> str:
    """Return the detector in the name `channel`: FL1 for "FL1 Log", "FL1 INT LOG" or "FL1-A"."""
    return re.sub(r"(?i)([ -]+(log|lin|int|a))+$", "", channel).upper()
