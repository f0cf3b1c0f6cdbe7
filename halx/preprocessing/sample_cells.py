"""One sample's cells, compensated and transformed as they are read."""

from collections.abc import Iterator, Sequence

import numpy as np

from halx.cohort.channel_kinds import get_channel_metal
from halx.cohort.channel_matching import get_channel_index
from halx.errors import HalxError, raise_if_problems
from halx.io.event_file import RowSelection
from halx.io.events import open_events
from halx.io.file_parts import EventSource
from halx.numerics.arrays import Float32Array
from halx.preprocessing.compensation import compensate_events, compute_unmixing_matrix
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.transforms import PanelTransform, get_cofactor
from halx.preprocessing.value_scales import ION_COUNT_COFACTOR

BLOCK_EVENTS = 2**14
# No detector gives more, and sums of squares of much larger values overflow float32.
MAX_ABSOLUTE_VALUE = 1e12


class SampleCells:
    """A reader of the events in `source`, under `preparation`. Row indices are the file's, before any pre-gate."""

    def __init__(self, source: str | EventSource, preparation: Preparation):
        self.file = open_events(source)
        self.markers = {marker.name: marker for marker in preparation.markers}
        self.pregates = preparation.pregates
        self._column_mapping, problems = preparation.locate_columns(self.file.header)
        raise_if_problems(f"{source}: {problem}." for problem in problems)
        self.gate_columns = self._column_mapping.gates
        self.n_events = self.file.count_events(slice(None))
        if not self.n_events:
            raise HalxError(f"{source}: has 0 events. Remove it from the samples.")
        spillover = self._column_mapping.spillover
        try:
            self._unmixing = compute_unmixing_matrix(spillover.matrix) if spillover else None
        except HalxError as error:
            raise HalxError(f"{source}: {error}.") from None

    def read_cells(
        self, rows: RowSelection = slice(None), markers: Sequence[str] | None = None
    ) -> Float32Array:
        """Return finite, transformed values as `rows` × `markers`; by default, all type and state markers."""
        names = list(self.markers if markers is None else markers)
        columns = tuple(self._column_mapping.markers[name] for name in names)
        return self._read_columns(rows, columns, PanelTransform([self.markers[name] for name in names]))

    def read_untransformed(self, rows: RowSelection = slice(None)) -> Float32Array:
        """Return compensated, untransformed values as `rows` × all markers."""
        return self._read_columns(rows, tuple(self._column_mapping.markers.values()))

    def read_compensated(self, rows: RowSelection, columns: tuple[int, ...]) -> Float32Array:
        """Return compensated, untransformed values as `rows` × `columns`, which may be any of the file's."""
        return self._read_columns(rows, columns) if columns else np.empty((0, 0), np.float32)

    def iter_blocks(
        self,
        markers: Sequence[str] | None = None,
        block_size: int = BLOCK_EVENTS,
        row_range: slice = slice(None),
    ) -> Iterator[tuple[slice, Float32Array]]:
        """Yield (rows, `read_cells(rows, markers)`) for consecutive blocks of `block_size` events in `row_range`.

        Each block is a new array.
        """
        start, stop, _ = row_range.indices(self.n_events)
        for block_start in range(start, stop, block_size):
            rows = slice(block_start, min(block_start + block_size, stop))
            yield rows, self.read_cells(rows, markers)

    def get_channel_cofactor(self, column: int) -> float:
        """Return the scale of the background in `column`: ION_COUNT_COFACTOR for a metal, else the panel's median."""
        cofactors = [get_cofactor(marker) for marker in self.markers.values() if marker.transform != "none"]
        metal = get_channel_metal(get_channel_index(self.file.header), column)
        return ION_COUNT_COFACTOR if metal or not cofactors else float(np.median(cofactors))

    def _read_columns(
        self, rows: RowSelection, columns: tuple[int, ...], transform: PanelTransform | None = None
    ) -> Float32Array:
        """Return `rows` × `columns`, compensated, validated and passed through `transform` chunk by chunk."""
        cells = np.empty((self.file.count_events(rows), len(columns)), np.float32)
        for chunk in self._iter_compensated_chunks(rows, columns, cells):
            # NaN fails both comparisons.
            if not (
                chunk.min(initial=0) >= -MAX_ABSOLUTE_VALUE and chunk.max(initial=0) <= MAX_ABSOLUTE_VALUE
            ):
                raise self._build_invalid_value_error(columns)
            if transform:
                transform.transform_in_place(chunk)
        return cells

    def _iter_compensated_chunks(
        self, rows: RowSelection, columns: tuple[int, ...], output: Float32Array
    ) -> Iterator[Float32Array]:
        """Fill `output` (`rows` × `columns`) with compensated values, and yield a view of each chunk once filled."""
        matrix_columns = self._column_mapping.spillover_columns
        compensated_indices = [index for index, column in enumerate(columns) if column in matrix_columns]
        if self._unmixing is None or not compensated_indices:
            yield from self.file.iter_chunks(rows, columns, output)
            return
        dye_indices = [matrix_columns.index(columns[index]) for index in compensated_indices]
        other_indices = [index for index in range(len(columns)) if index not in compensated_indices]
        required_columns = (*matrix_columns, *(columns[index] for index in other_indices))
        offset = 0
        for values in self.file.iter_chunks(rows, required_columns):
            chunk = output[offset : offset + len(values)]
            with np.errstate(all="ignore"):  # the caller reports values that overflow
                signals = compensate_events(values[:, : len(matrix_columns)], self._unmixing)
                chunk[:, compensated_indices] = signals[:, dye_indices]
                chunk[:, other_indices] = values[:, len(matrix_columns) :]
            offset += len(values)
            yield chunk

    def _build_invalid_value_error(self, columns: tuple[int, ...]) -> HalxError:
        """Return an error that counts the invalid values in `columns`, and in the channels that compensate them."""
        matrix_columns = self._column_mapping.spillover_columns
        if set(columns) & set(matrix_columns):
            columns = tuple(dict.fromkeys(columns + matrix_columns))
        invalid_counts = np.zeros(len(columns), int)
        for values in self.file.iter_chunks(slice(None), columns):
            invalid_counts += np.count_nonzero(~(np.abs(values) <= MAX_ABSOLUTE_VALUE), axis=0)
        channel_index = get_channel_index(self.file.header)
        descriptions = [
            f"{count:,} in {channel_index.describe_column(column)}"
            for column, count in zip(columns, invalid_counts, strict=True)
            if count
        ]
        return HalxError(
            f"{self.file.path}: has values that are NaN, infinite or beyond {MAX_ABSOLUTE_VALUE:g}: "
            f"{'; '.join(descriptions) or 'some, after compensation'}. Remove those events, or ignore the marker."
        )
