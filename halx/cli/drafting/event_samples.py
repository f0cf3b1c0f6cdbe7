"""Subsample the events of a few files, from which the drafted settings are estimated."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from halx.cohort.channel_kinds import COMPENSATED_CHANNEL_PATTERN, find_columns_by_kind
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.spillover import has_spillover_matrix, parse_header_spillover
from halx.io.csv_events import CsvFile
from halx.io.event_file import EventFile
from halx.io.events import open_events
from halx.io.formats import EventFileHeader
from halx.numerics.arrays import Float64Array
from halx.numerics.sampling import create_sample_rng, subsample_rows
from halx.preprocessing.compensation import compensate_events, compute_unmixing_matrix

MAX_SAMPLED_FILES = 8
MAX_SAMPLED_EVENTS = 10_000
# Limits on the samples of a concatenated file.
MAX_SAMPLES_PER_FILE = 2000
MIN_EVENTS_PER_SAMPLE = 20


def is_compensated_export(header: EventFileHeader) -> bool:
    """Return whether the channel names in `header` show that another program has compensated the file."""
    return any(map(COMPENSATED_CHANNEL_PATTERN.fullmatch, header.channels))


class PendingSpillover(NamedTuple):
    """A square spillover `matrix` that has not been applied, its inverse, and its `columns` in the file."""

    columns: list[int]
    matrix: Float64Array
    unmixing_matrix: np.ndarray


class FileSubsample:
    """A random subsample of the file of `header`. `values` is (events, channels), with 0 for non-finite values."""

    def __init__(self, header: EventFileHeader):
        self.file = open_events(header.path)
        self.channel_index = get_channel_index(header)
        rows = subsample_rows(self.file.n_events, MAX_SAMPLED_EVENTS, create_sample_rng(0, header.path.name))
        channel_count = len(header.channels)
        numeric_columns = [column for column in range(channel_count) if _is_numeric_column(self.file, column)]
        self.values = np.zeros((len(rows), channel_count))
        events = self.file.read_events(rows, numeric_columns)
        self.values[:, numeric_columns] = np.nan_to_num(events, posinf=0, neginf=0)

    def get_pending_spillover(self) -> PendingSpillover | None:
        """Return the file's spillover matrix, or None if it has none or is marked as compensated."""
        header = self.file.header
        if is_compensated_export(header) or not has_spillover_matrix(header):
            return None
        spillover = parse_header_spillover(header)
        if not spillover:
            return None
        return PendingSpillover(
            list(spillover.find_columns(self.channel_index)),
            np.array(spillover.matrix),
            compute_unmixing_matrix(spillover.matrix),
        )

    def apply_compensation(self) -> None:
        """Compensate `values` in place with the file's pending spillover matrix, if there is one."""
        if pending := self.get_pending_spillover():
            raw_values = self.values[:, pending.columns]
            self.values[:, pending.columns] = compensate_events(raw_values, pending.unmixing_matrix)


def select_evenly_spaced(headers: Sequence[EventFileHeader]) -> Sequence[EventFileHeader]:
    """Return at most MAX_SAMPLED_FILES of `headers`, at a constant stride."""
    return headers[:: math.ceil(len(headers) / MAX_SAMPLED_FILES)]


def find_concatenated_samples(header: EventFileHeader) -> list[str]:
    """Return an `events_where` expression for each sample in the file of `header`, if it has a sample-number channel.

    The list is empty for a file that holds a single sample.
    """
    for column in find_columns_by_kind(get_channel_index(header), "sample number"):
        event_file = open_events(header.path)
        if not _is_numeric_column(event_file, column):
            continue
        values = np.unique(event_file.read_events(columns=[column], dtype=float))
        if len(values) < 2 or not np.isfinite(values).all():
            continue
        max_sample_count = event_file.n_events / MIN_EVENTS_PER_SAMPLE
        if (values % 1 == 0).all() and len(values) <= min(MAX_SAMPLES_PER_FILE, max_sample_count):
            bands = np.split(values, len(values))
        else:  # FlowJo jitters each sample's number, so that it appears as a band on a plot
            gaps = np.diff(values)
            bands = np.split(values, 1 + np.flatnonzero(gaps > gaps.max() / 4))
            if max(map(np.ptp, bands)) > 10 * gaps.max() or len(bands) > max_sample_count:
                continue
        return [f"{header.channels[column]}={_format_range(band[0], band[-1])}" for band in bands]
    return []


def _is_numeric_column(event_file: EventFile, column: int) -> bool:
    """Return whether `column` of `event_file` holds numbers, as every FCS channel does."""
    return not isinstance(event_file, CsvFile) or event_file.is_numeric_column(column)


def _format_range(low: float, high: float) -> str:
    """Return "low..high" without exponents, or a single number if `low` equals `high`."""
    bounds = (np.format_float_positional(bound, trim="-") for bound in (low, high))
    return "..".join(dict.fromkeys(bounds))
