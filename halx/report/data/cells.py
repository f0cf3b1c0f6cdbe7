"""The subsample of events that the report plots on any two markers, stratified by sample and by leaf."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from halx.io.archive import write_archive
from halx.io.events import open_events
from halx.io.tables import read_result
from halx.numerics.arrays import IndexArray, Int16Array
from halx.numerics.moments import compute_quantiles
from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.preprocessing.preparation import ColumnMapping, Preparation
from halx.preprocessing.transforms import PanelTransform

MAX_BYTES = 3_000_000  # an event takes one for each marker, and two for each source's leaf
MAX_EVENT_COUNT = 120_000  # more would be slow to render, and would only overplot
SINGLE_CHANNEL_PREGATES = ("dead", "cd45")  # the automatic pre-gates that are a range of one channel's values


class PregateThreshold(TypedDict):
    """A limit of a pre-gate on a marker in a sample, as the page reads it."""

    gate: str
    sample: str
    marker: str
    at: float  # in transformed units


def write_page_events(
    cells: CellFiles, sources: Sequence[SourceFiles], pregates: Path, seed: int, events: Path
) -> None:
    """Write to `events` a subsample of `cells`, quantised to a byte per marker, with its leaves in all `sources`.

    The subsample is stratified by the leaves of the first source, and sorted by sample. The thresholds of the table
    `pregates` are stored with it, unless the cells are aligned, which moves them off the thresholds' scale.
    """
    cohort = CohortCells(cells)
    bytes_per_event = len(cohort.markers) + 2 * len(sources)
    event_count = min(MAX_BYTES // bytes_per_event, MAX_EVENT_COUNT)
    quotas = allocate_equal_quotas(
        [cohort.event_counts[sample] for sample in cohort.sample_names], event_count
    )
    value_chunks = []
    leaf_chunks = []
    for sample, quota in zip(cohort.sample_names, quotas, strict=True):
        leaves_by_source = [read_leaves(source.labels, sample) for source in sources]
        rows = sample_rows_by_leaf(leaves_by_source[0], quota, create_sample_rng(seed, sample))
        value_chunks.append(cohort.read_cells(sample, rows))
        leaf_chunks.append([leaves[rows] for leaves in leaves_by_source])
    values = np.concatenate(value_chunks)
    low, high = compute_quantiles(values, [0.0002, 0.9998])
    margin = 0.03 * np.where(high > low, high - low, 1)
    low = low - margin
    high = high + margin

    columns_by_sample = {
        sample: cells.preparation.locate_columns(open_events(file).header)[0]
        for sample, file in cells.files.items()
    }
    thresholds: list[PregateThreshold] = []
    if not cohort.alignment:
        thresholds += _iter_pregate_thresholds(cells.preparation, columns_by_sample, read_result(pregates))
    metadata = {
        "markers": cohort.markers,
        "methods": [source.method for source in sources],
        "sizes": quotas.tolist(),
        "pregates": thresholds,
        "compensated": sum(columns.spillover is not None for columns in columns_by_sample.values()),
    }
    arrays = {
        "limits": np.column_stack([low, high]),
        "levels": (256 * (values - low) / (high - low)).clip(0, 255).astype(np.uint8).T,
        "leaves": np.hstack(leaf_chunks),
    }
    write_archive(events, metadata, arrays)


def sample_rows_by_leaf(leaves: Int16Array, row_count: int, rng: np.random.Generator) -> IndexArray:
    """Return `row_count` sorted indices into `leaves` (events,): half in proportion to the leaves, half equally.

    The pre-gated events, whose leaf is -1, count as another leaf.
    """
    leaf_sizes = np.bincount(leaves + 1)
    quotas = leaf_sizes * (row_count // 2) // len(leaves)
    quotas += allocate_equal_quotas(leaf_sizes - quotas, row_count - int(quotas.sum()))
    # A leaf's events, in file order, are divided into equal intervals, and each gives a random event.
    interval_leaves = np.repeat(np.arange(len(leaf_sizes)), quotas)
    interval_indices = np.arange(len(interval_leaves)) - (quotas.cumsum() - quotas)[interval_leaves]
    starts = interval_indices * leaf_sizes[interval_leaves] // quotas[interval_leaves]
    stops = (interval_indices + 1) * leaf_sizes[interval_leaves] // quotas[interval_leaves]
    leaf_offsets = leaf_sizes.cumsum() - leaf_sizes
    rows_by_leaf = np.argsort(leaves, kind="stable")
    return np.sort(rows_by_leaf[leaf_offsets[interval_leaves] + rng.integers(starts, stops)])


def _iter_pregate_thresholds(
    preparation: Preparation, columns_by_sample: Mapping[str, ColumnMapping], pregate_table: pd.DataFrame
) -> Iterator[PregateThreshold]:
    """Yield the finite limits in `pregate_table` of the pre-gates that are a range of one of the panel's markers."""
    for sample, rows in pregate_table.groupby("sample", sort=False):
        columns = columns_by_sample[str(sample)]
        marker_by_column = {columns.markers[marker.name]: marker for marker in preparation.markers}
        for pregate, gate_columns, row in zip(
            preparation.pregates, columns.gates, rows.itertuples(), strict=True
        ):
            marker = marker_by_column.get(gate_columns.get("value", -1))
            is_range = pregate.gate in SINGLE_CHANNEL_PREGATES or not pregate.is_automatic
            if not (marker and is_range):
                continue
            finite_limits = [limit for limit in (row.low, row.high) if np.isfinite(limit)]
            limits = np.array(finite_limits, np.float32)[:, None]
            PanelTransform([marker]).transform_in_place(limits)
            for limit in limits[:, 0].tolist():
                yield PregateThreshold(gate=row.gate, sample=sample, marker=marker.name, at=round(limit, 4))
