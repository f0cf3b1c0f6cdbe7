"""Open a sample's events in any supported file format."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from halx.errors import HalxError, format_suggestions
from halx.io.csv_events import CsvFile
from halx.io.event_file import EventFile
from halx.io.fcs.header import FcsHeader
from halx.io.fcs_events import FcsFile
from halx.io.file_parts import EventSource, FilePart
from halx.io.formats import read_header


def open_events(source: str | EventSource) -> EventFile:
    """Open `source`: an FCS or CSV file, plain or gzipped, or one sample's part of such a file.

    For a whole file, only the header is read.
    """
    if isinstance(source, FilePart):
        event_file = open_events(source.file)
        sample_numbers = _read_sample_numbers(source.file, source.channel, source.file.stat().st_ctime_ns)
        is_selected = (sample_numbers >= source.low) & (sample_numbers <= source.high)
        event_file.selected_rows = np.flatnonzero(is_selected)
        return event_file
    header = read_header(source)
    return FcsFile(header) if isinstance(header, FcsHeader) else CsvFile(header)


@lru_cache(maxsize=2)
def _read_sample_numbers(path: Path, channel: str, _change_time_ns: int) -> np.ndarray:
    """Return each event's value in `channel`, cached for all samples of the file until its change time differs."""
    event_file = open_events(path)
    if channel not in event_file.channels:
        suggestions = format_suggestions(channel, event_file.channels)
        raise HalxError(f'{path}: has no channel "{channel}" to tell its samples by.{suggestions}')
    return event_file.read_events(columns=[event_file.channels.index(channel)])[:, 0]
