"""Write sorting strategies: each population's Gating-ML file and gate vertices, and the tables of their scores."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from halx.cohort.panel import LOGICLE_DECADES, Marker
from halx.cohort.sample_sheet import make_sample_file_stem
from halx.io.file_parts import get_source_path
from halx.io.formats import read_header
from halx.io.table_columns import get_table_columns
from halx.io.tables import build_simulated_column, write_table
from halx.populations.sorting.gating_ml import DetectorSetup, build_gate_ids, write_gating_ml
from halx.populations.sorting.strategy import NON_TARGET_EVENT, TARGET_EVENT, SortingStrategy
from halx.preprocessing.cell_files import CellFiles

type TableRow = tuple[object, ...]


def invert_transform(values: NDArray[np.floating], marker: Marker) -> NDArray[np.floating]:
    """Convert the transformed `values` of `marker`, shape (values,), to the cytometer's linear units."""
    if marker.transform == "logicle":
        from flowutils.transforms import logicle_inverse

        scale_values = values[:, None] / LOGICLE_DECADES
        return logicle_inverse(scale_values, [0], marker.logicle_t, LOGICLE_DECADES, marker.logicle_w, 0)[
            :, 0
        ]
    return values if marker.transform == "none" else marker.cofactor * np.sinh(values)


def write_strategies(
    strategies: Mapping[str, SortingStrategy],
    cells: CellFiles,
    simulated: bool,
    output_directory: Path,
    score_table: Path,
    count_table: Path,
) -> None:
    """Write the Gating-ML and vertex files of `strategies`, which are keyed by file stem, to `output_directory`.

    `score_table` gets a row per gate, and `count_table` a row per sample. `cells` supplies each sample's channels
    and spillover matrix. `simulated` marks every file as simulated data.
    """
    markers = {marker.name: marker for marker in cells.preparation.markers}
    detectors = {
        sample: DetectorSetup.from_header(read_header(get_source_path(event_source)), cells.preparation)
        for sample, event_source in cells.files.items()
    }
    score_rows: list[TableRow] = []
    count_rows: list[TableRow] = []
    for stem, strategy in strategies.items():
        file_names = _write_gating_files(output_directory, stem, strategy, markers, detectors, simulated)
        vertex_rows = list(_iter_vertex_rows(strategy, markers, detectors[strategy.samples[0]].channels))
        _write_sorting_table(output_directory / f"{stem}.tsv", "sorting_corners", vertex_rows, simulated)
        score_rows += _iter_score_rows(strategy, stem)
        count_rows += _iter_count_rows(strategy, file_names)
    _write_sorting_table(score_table, "sorting", score_rows, simulated)
    _write_sorting_table(count_table, "sorting_counts", count_rows, simulated)


def _write_gating_files(
    output_directory: Path,
    stem: str,
    strategy: SortingStrategy,
    markers: Mapping[str, Marker],
    detectors: Mapping[str, DetectorSetup],
    simulated: bool,
) -> dict[str, str]:
    """Write one Gating-ML file for each distinct setup in `detectors`, and return the file names by sample."""
    origin = "by halx, from simulated data" if simulated else "by halx"
    description = f"{strategy.name}, {origin}. Apply within the pre-gates."
    names_by_setup: dict[str, str] = {}
    names_by_sample = {}
    for sample in strategy.samples:
        setup_key = repr(detectors[sample])
        if setup_key not in names_by_setup:
            file_name = f"{stem}.{make_sample_file_stem(sample)}.xml" if names_by_setup else f"{stem}.xml"
            write_gating_ml(output_directory / file_name, strategy, markers, detectors[sample], description)
            names_by_setup[setup_key] = file_name
        names_by_sample[sample] = names_by_setup[setup_key]
    return names_by_sample


def _iter_vertex_rows(
    strategy: SortingStrategy, markers: Mapping[str, Marker], channels: Mapping[str, str]
) -> Iterator[TableRow]:
    """Yield a row for each vertex of each gate of `strategy`, in linear units. `channels` is by marker name."""
    for step_number, step in enumerate(strategy.steps, 1):
        x_marker, y_marker = strategy.markers[step.x], strategy.markers[step.y]
        x_values = invert_transform(step.vertices[:, 0], markers[x_marker])
        y_values = invert_transform(step.vertices[:, 1], markers[y_marker])
        for x, y in zip(x_values, y_values, strict=True):
            yield step_number, x_marker, y_marker, channels[x_marker], channels[y_marker], x, y


def _iter_score_rows(strategy: SortingStrategy, stem: str) -> Iterator[TableRow]:
    """Yield a row for each gate of `strategy`, with its held-out scores and its id in the files named `stem`."""
    scores = strategy.compute_scores()
    gate_ids = build_gate_ids(stem, len(strategy.steps))
    for index, step in enumerate(strategy.steps):
        gate_markers = strategy.markers[step.x], strategy.markers[step.y]
        gate_scores = [values[index] for values in scores.values()]
        yield strategy.name, strategy.method, index + 1, *gate_markers, *gate_scores, gate_ids[index]


def _iter_count_rows(strategy: SortingStrategy, file_names: Mapping[str, str]) -> Iterator[TableRow]:
    """Yield a row for each sample: the events, cells and target cells in the last gate, and all target cells."""
    for sample, pass_counts in strategy.pass_counts.items():
        total_counts, *_, gated_counts = pass_counts.sum(axis=0)
        yield (
            strategy.name,
            strategy.method,
            sample,
            gated_counts.sum(),
            gated_counts[NON_TARGET_EVENT] + gated_counts[TARGET_EVENT],
            gated_counts[TARGET_EVENT],
            total_counts[TARGET_EVENT],
            file_names[sample],
        )


def _write_sorting_table(path: Path, table_name: str, rows: Sequence[TableRow], simulated: bool) -> None:
    """Write `rows` to `path` under the columns that are declared for `table_name`."""
    columns = dict(zip(get_table_columns(table_name), zip(*rows, strict=True), strict=True))
    write_table(path, columns | build_simulated_column(simulated, len(rows)))
