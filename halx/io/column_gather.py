"""Copy columns of an event matrix faster than NumPy's advanced indexing, which copies one value at a time."""

from functools import lru_cache

import numpy as np

# Copying a run of adjacent columns costs about as much as copying this many single values.
RUN_COPY_COST = 8


def gather_columns(matrix: np.ndarray, columns: tuple[int, ...], out: np.ndarray) -> None:
    """Assign `out[:] = matrix[:, columns]`, converting dtype and byte order. `out` is (events, len(columns))."""
    runs = _find_adjacent_runs(columns)
    if len(runs) * RUN_COPY_COST <= len(columns):
        for source_slice, target_slice in runs:
            out[:, target_slice] = matrix[:, source_slice]
    elif matrix.dtype == out.dtype:
        np.take(matrix, columns, axis=1, out=out, mode="clip")
    else:
        out[:] = np.take(matrix, columns, axis=1, mode="clip")


@lru_cache(maxsize=64)
def _find_adjacent_runs(columns: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """Return the source and target slices of each run of consecutive indices in `columns`."""
    starts = [index for index, column in enumerate(columns) if index == 0 or column != columns[index - 1] + 1]
    stops = [*starts[1:], len(columns)]
    return [
        (slice(columns[start], columns[stop - 1] + 1), slice(start, stop))
        for start, stop in zip(starts, stops, strict=False)
    ]
