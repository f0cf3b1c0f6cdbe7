"""A cohort's cells as the rules after ingest read them: transformed, pre-gated and optionally aligned."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from halx.io.archive import read_archive
from halx.io.event_file import RowSelection
from halx.numerics.arrays import BoolArray, Float32Array, Int32Array, Int64Array, UInt8Array
from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng, subsample_rows
from halx.numerics.threads import map_blocks
from halx.preprocessing.alignment.stored_format import StoredAlignment
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.sample_cells import BLOCK_EVENTS, SampleCells

if TYPE_CHECKING:
    from halx.preprocessing.alignment.model import Alignment

type BlockFunction[T] = Callable[[slice, Float32Array], T]  # takes a block's rows in its file, and its cells

EVENTS_PER_TASK = 64 * BLOCK_EVENTS  # the consecutive events that one thread reads


def map_event_blocks[T](
    cells: SampleCells, function: BlockFunction[T], markers: Sequence[str] | None = None
) -> list[T]:
    """Return `function(rows, block)` for each block (events × `markers`) of `cells`, in file order.

    A large file is distributed over the job's threads.
    """

    def process_range(row_range: slice) -> list[T]:
        """Return the result of `function` for each block of cells in `row_range`."""
        return [function(rows, block) for rows, block in cells.iter_blocks(markers, row_range=row_range)]

    return list(chain.from_iterable(map_blocks(process_range, cells.n_events, EVENTS_PER_TASK)))


class CohortSubsample(NamedTuple):
    """A subsample of a cohort's cells, with the origin of each."""

    cells: Float32Array  # cells × markers
    sample: Int32Array  # index into CohortCells.sample_names
    row: Int64Array  # the event's row in its file


class CohortCells:
    """A reader of the samples in `cell_files`. Where a method's `markers` is None, it reads all the markers."""

    def __init__(self, cell_files: CellFiles) -> None:
        self.preparation = cell_files.preparation
        self.markers = [marker.name for marker in self.preparation.markers]
        self.sample_names = list(cell_files.files)
        self.alignment = _load_alignment(cell_files.alignment)
        self.event_counts: dict[str, int] = {}
        self.retained_counts: dict[str, int] = {}
        self._files = cell_files.files
        self._batches = cell_files.batches
        self._packed_masks: dict[str, UInt8Array] = {}
        for path in cell_files.ingested:
            metadata, arrays = read_archive(path)
            for index, entry in enumerate(metadata["samples"]):
                sample = entry["name"]
                self.event_counts[sample] = entry["events"]
                self.retained_counts[sample] = entry["kept"]
                if f"keep{index}" in arrays:
                    self._packed_masks[sample] = arrays[f"keep{index}"]

    def get_retained_mask(self, sample: str) -> BoolArray:
        """Return, for each event of `sample`, whether it passed the pre-gates."""
        if sample not in self._packed_masks:
            return np.ones(self.event_counts[sample], dtype=bool)
        return np.unpackbits(self._packed_masks[sample], count=self.event_counts[sample]).view(bool)

    def read_cells(
        self, sample: str, rows: RowSelection, markers: Sequence[str] | None = None
    ) -> Float32Array:
        """Return `rows` × `markers` of `sample`, whatever the pre-gates. An array of `rows` must be sorted."""
        cells = self._open_sample(sample).read_cells(rows, self._get_required_markers(markers))
        return self._align_cells(sample, cells, markers)

    def iter_blocks(
        self, sample: str, markers: Sequence[str] | None = None
    ) -> Iterator[tuple[slice, Float32Array]]:
        """Yield all events of `sample`, whatever the pre-gates, in blocks: (rows, events × `markers`)."""
        for rows, cells in self._open_sample(sample).iter_blocks(self._get_required_markers(markers)):
            yield rows, self._align_cells(sample, cells, markers)

    def map_blocks[T](
        self, sample: str, function: BlockFunction[T], markers: Sequence[str] | None = None
    ) -> list[T]:
        """Return `function(rows, cells)` for each of `iter_blocks(sample, markers)`, using the job's threads."""
        return map_event_blocks(
            self._open_sample(sample),
            lambda rows, cells: function(rows, self._align_cells(sample, cells, markers)),
            self._get_required_markers(markers),
        )

    def subsample_cells(
        self, max_cells: int, seed: int, markers: Sequence[str] | None = None
    ) -> CohortSubsample:
        """Return at most `max_cells` retained cells × `markers`, as equal per sample as their sizes allow.

        Each sample's rows are determined by `seed` and its name.
        """
        quotas = allocate_equal_quotas(
            [self.retained_counts[sample] for sample in self.sample_names], max_cells
        )
        cells = np.empty((quotas.sum(), len(markers or self.markers)), dtype=np.float32)
        file_rows = np.empty(len(cells), dtype=np.int64)
        for sample, quota, end in zip(self.sample_names, quotas, quotas.cumsum(), strict=True):
            if not quota:
                continue
            rng = create_sample_rng(seed, sample)
            selected_indices = subsample_rows(self.retained_counts[sample], quota, rng)
            output_rows = slice(end - quota, end)
            file_rows[output_rows] = np.flatnonzero(self.get_retained_mask(sample))[selected_indices]
            cells[output_rows] = self.read_cells(sample, file_rows[output_rows], markers)
        sample_indices = np.repeat(np.arange(len(quotas), dtype=np.int32), quotas)
        return CohortSubsample(cells, sample_indices, file_rows)

    def _open_sample(self, sample: str) -> SampleCells:
        """Open the file of `sample` with the cohort's preparation."""
        return SampleCells(self._files[sample], self.preparation)

    def _get_required_markers(self, markers: Sequence[str] | None) -> Sequence[str] | None:
        """Return `markers`, followed by any others that their alignment reads."""
        return self.alignment.get_required_markers(markers or self.markers) if self.alignment else markers

    def _align_cells(self, sample: str, cells: Float32Array, markers: Sequence[str] | None) -> Float32Array:
        """Return the aligned `markers` of `cells`, whose columns are `_get_required_markers(markers)`."""
        if self.alignment is None:
            return cells
        return self.alignment.align_cells(cells, self._batches[sample], markers or self.markers)


def _load_alignment(source: Path | StoredAlignment | None) -> Alignment | None:
    """Return the alignment in `source`, which is a JSON file or a saved model's entry; None if there is none."""
    stored = json.loads(source.read_text()) if isinstance(source, Path) else source
    if not stored:
        return None
    from halx.preprocessing.alignment.model import Alignment  # imports Numba

    return Alignment.from_dict(stored)
