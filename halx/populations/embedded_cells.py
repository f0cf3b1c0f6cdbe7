"""The embedded cells' coordinates by sample, for tables/embedding.tsv and the exports."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.io.archive import read_archive
from halx.io.tables import build_simulated_column, write_table
from halx.numerics.arrays import Float32Array, Int32Array, Int64Array
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations

# An embedding has no units. This range suits FlowJo's linear axes, and reserves 0 for events that are not embedded.
MIN_MAP_COORDINATE = 400
MAX_MAP_COORDINATE = 8000
MAP_CHANNEL_RANGE = 8192


class EmbeddedEvents(NamedTuple):
    """One sample's embedded `events`, as ascending row indices of its file, and their `coordinates` (events, 2)."""

    events: Int64Array
    coordinates: Int32Array

    def get_coordinates(self, events: NDArray[np.integer], fill_value: float) -> Float32Array:
        """Return the coordinates of the ascending `events`, shape (events, 2), with `fill_value` if not embedded."""
        coordinates = np.full((len(events), 2), fill_value, np.float32)
        if len(events):
            embedded_rows = slice(*np.searchsorted(self.events, [events[0], events[-1] + 1]))
            coordinates[np.searchsorted(events, self.events[embedded_rows])] = self.coordinates[embedded_rows]
        return coordinates


def scale_to_map_units(coordinates: NDArray[np.floating]) -> Int32Array:
    """Scale `coordinates`, shape (cells, 2), to integers in the exported range, preserving the aspect ratio."""
    offsets = coordinates.astype(float) - coordinates.min(axis=0)
    scaled_offsets = (MAX_MAP_COORDINATE - MIN_MAP_COORDINATE) * offsets / (offsets.max() or 1)
    return np.round(MIN_MAP_COORDINATE + scaled_offsets).astype(np.int32)


def read_embedded_events(downsample: Path, embedding: Path) -> dict[str, EmbeddedEvents]:
    """Return the embedded events by sample, from the archives `downsample` and `embedding`."""
    metadata, downsample_arrays = read_archive(downsample)
    embedding_arrays = read_archive(embedding)[1]
    order = np.argsort(embedding_arrays["rows"])  # the downsample is sorted by sample, and then by event
    rows = embedding_arrays["rows"][order]
    coordinates = scale_to_map_units(embedding_arrays["coordinates"][order])
    offsets = np.searchsorted(downsample_arrays["sample"][rows], np.arange(len(metadata["samples"]) + 1))
    return {
        sample: EmbeddedEvents(downsample_arrays["row"][rows[start:end]], coordinates[start:end])
        for sample, (start, end) in zip(metadata["samples"], pairwise(offsets), strict=True)
    }


def write_embedding_table(
    downsample: Path, embedding: Path, source: SourceFiles, simulated: bool, table: Path
) -> None:
    """Write to `table` each embedded event's coordinates, and its cluster at the main depth of `source`.

    `simulated` adds the column that marks simulated data.
    """
    embedded_by_sample = read_embedded_events(downsample, embedding)
    clustering = read_populations(source.populations)
    leaves = np.concatenate(
        [
            read_leaves(source.labels, sample)[embedded.events]
            for sample, embedded in embedded_by_sample.items()
        ]
    )
    events, coordinates = map(np.concatenate, zip(*embedded_by_sample.values(), strict=True))
    columns = {
        "sample": [sample for sample, embedded in embedded_by_sample.items() for _ in embedded.events],
        "event": events,
        "x": coordinates[:, 0],
        "y": coordinates[:, 1],
        "cluster": clustering.map_leaves_to_ids(leaves, clustering.depths[clustering.main]),
    }
    write_table(table, columns | build_simulated_column(simulated, len(events)))
