"""Subsamples of the events that reached each gate in each sample, stored for plots of the gates."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from halx.io.archive import read_archive, write_archive
from halx.numerics.arrays import BoolArray, Float32Array
from halx.numerics.sampling import subsample_rows

MAX_PLOTTED_EVENTS = 1000


class GatePlot(NamedTuple):
    """The data for a scatter plot of one gate in one sample."""

    axis_titles: list[str]
    points: Float32Array  # events × (x, y, 1 if inside the gate or else 0)

    @classmethod
    def from_projection(
        cls, projection: Mapping[str, np.ndarray], is_inside: BoolArray, is_in_parent: BoolArray
    ) -> GatePlot:
        """Return at most MAX_PLOTTED_EVENTS of the events that reached the gate, as `is_in_parent` marks them.

        `projection` has each event's coordinate by axis title, and its first two axes are used. `is_inside` marks
        the events that the gate retains.
        """
        axis_titles = list(projection)[:2]
        coordinates = [projection[title] for title in axis_titles]
        points = np.column_stack([*coordinates, is_inside]).astype(np.float32)[is_in_parent]
        rows = subsample_rows(len(points), MAX_PLOTTED_EVENTS, np.random.default_rng(1))
        return cls(axis_titles, points[rows])


EMPTY_GATE_PLOT = GatePlot([], np.empty((0, 3), np.float32))


def write_gate_plots(
    path: Path, gate_names: Sequence[str], plots_by_sample: Mapping[str, Sequence[GatePlot]]
) -> None:
    """Write an archive to `path`. `plots_by_sample` has, for each sample, a plot for each of `gate_names`."""
    layouts = {}
    point_arrays = [EMPTY_GATE_PLOT.points]  # gives the shape where there are no plots
    for sample, plots in plots_by_sample.items():
        layouts[sample] = [(plot.axis_titles, len(plot.points)) for plot in plots]
        point_arrays += [plot.points for plot in plots]
    write_archive(
        path, {"gates": list(gate_names), "samples": layouts}, {"points": np.concatenate(point_arrays)}
    )


def read_gate_plots(paths: Sequence[Path], samples: Sequence[str]) -> Iterator[tuple[str, list[GatePlot]]]:
    """Read the shards' archives at `paths`, and yield each gate's name with its plot for each of `samples`."""
    gate_names = []
    plots_by_sample: dict[str, list[GatePlot]] = {}
    for metadata, arrays in map(read_archive, paths):
        gate_names = metadata["gates"]
        offset = 0
        for sample, layouts in metadata["samples"].items():
            plots_by_sample[sample] = []
            for axis_titles, point_count in layouts:
                points = arrays["points"][offset : offset + point_count]
                plots_by_sample[sample].append(GatePlot(axis_titles, points))
                offset += point_count
    for index, gate_name in enumerate(gate_names):
        yield gate_name, [plots_by_sample[sample][index] for sample in samples]
