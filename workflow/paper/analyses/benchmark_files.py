"""The labelled cells that methods are compared on: as FCS for the workflow, and as arrays for the rest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flowio import create_fcs

from halx.cohort.channel_kinds import find_label_column
from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.io.archive import write_archive
from halx.io.atomic import write_atomically
from halx.io.events import open_events
from halx.numerics.sampling import subsample_rows
from halx.preprocessing.manual_labels import read_manual_labels
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells


def select_cells(
    output_path: Path,
    input_path: Path,
    entry: Mapping[str, Any],
    is_gated: bool,
    max_cells: int | None,
    seed: int,
) -> None:
    """Copy the markers and labels of the Levine file `input_path` to the FCS file `output_path`.

    The markers start at the 1-based `column` of `entry`. With `is_gated`, unlabelled cells are dropped. At most
    `max_cells` cells are then sampled with `seed`.
    """
    markers = entry["markers"]
    first_column = entry["column"]
    marker_indices = range(first_column - 1, first_column - 1 + len(markers))
    event_file = open_events(input_path)
    label_index = find_label_column(event_file.header)
    if label_index is None or label_index < marker_indices.stop:
        raise HalxError(
            f'{input_path}: expected {len(markers)} markers from column {first_column}, and later a "label" channel.'
        )
    events = event_file.read_events(columns=[*marker_indices, label_index], dtype=np.float32)
    events[:, -1] = np.nan_to_num(events[:, -1])
    if is_gated:
        events = events[events[:, -1] > 0]
    events = events[subsample_rows(len(events), max_cells or len(events), np.random.default_rng(seed))]
    with write_atomically(output_path) as temporary_path, temporary_path.open("wb") as stream:
        create_fcs(stream, events.ravel(), [*markers, "label"])


def write_matrices(output_path: Path, samples: Sequence[Sample], preparation: Preparation) -> None:
    """Write an archive of `samples`, transformed by `preparation`, to `output_path`.

    It holds `<sample>/cells`, of shape (cells, markers), and the labels `<sample>/manual`, of shape (cells,).
    """
    arrays: dict[str, np.ndarray] = {}
    for sample in samples:
        arrays[f"{sample.name}/cells"] = SampleCells(sample.file, preparation).read_cells()
        arrays[f"{sample.name}/manual"] = read_manual_labels(sample)[0]
    write_archive(output_path, {"samples": [sample.name for sample in samples]}, arrays)
