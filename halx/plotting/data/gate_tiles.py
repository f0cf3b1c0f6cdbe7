"""Each gate on each sample's events, as the points that the figure and the report both draw."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import UInt8Array
from halx.numerics.moments import compute_quantiles
from halx.preprocessing.gate_subsamples import read_gate_plots

POOLED_SAMPLE_COUNT = 50  # the axes' limits are estimated from at most this many samples' worth of events


class GateTiles(NamedTuple):
    """One gate's `points`: for each sample, events × (x, y, is inside), with x and y from 0 to 255 on shared axes."""

    gate: str
    axis_titles: list[str]
    points: list[UInt8Array]


def read_gate_tiles(paths: Sequence[Path], samples: Sequence[str]) -> list[GateTiles]:
    """Read the gate plots of `samples` from the archives at `paths`, and scale each gate's to common axes."""
    tiles = []
    stride = len(samples) // POOLED_SAMPLE_COUNT + 1
    for gate, plots in read_gate_plots(paths, samples):
        axis_titles = next((plot.axis_titles for plot in plots if plot.axis_titles), ["", ""])
        sample_points = [plot.points for plot in plots]
        if axis_titles[0] == "Time":  # acquisition times are not comparable between samples
            sample_points = [_normalise_time(points) for points in sample_points]
        reference = np.concatenate([points[::stride, :2] for points in sample_points])
        all_points = np.concatenate(sample_points)
        coordinates = 255 * _scale_to_reference(all_points[:, :2], reference)
        quantised_points = np.column_stack([coordinates, all_points[:, -1]]).astype(np.uint8)
        ends = np.cumsum([len(points) for points in sample_points])
        tiles.append(GateTiles(gate, axis_titles, np.split(quantised_points, ends[:-1])))
    return tiles


def _normalise_time(points: NDArray) -> NDArray:
    """Return one sample's `points` with their first column, the time, scaled to [0, 1]."""
    times = points[:, :1]
    return np.column_stack([_scale_to_reference(times, times), points[:, 1:]])


def _scale_to_reference(values: NDArray, reference: NDArray) -> NDArray:
    """Scale each column of `values` to [0, 1] by the central 99.8% of `reference`, and clip the outliers."""
    if not len(values) or not len(reference):
        return np.zeros_like(values)
    lower, upper = compute_quantiles(np.nan_to_num(reference), [0.001, 0.999])
    return ((np.nan_to_num(values) - lower) / np.maximum(upper - lower, 1e-9) * 0.94 + 0.03).clip(0, 1)
