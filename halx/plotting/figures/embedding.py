"""The map of the embedded cells: by cluster, by any other label, and by marker."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import Float64Array, UInt8Array
from halx.plotting.colours import CELL_COLOUR_SCALE, TEXT_COLOUR, interpolate_colours, parse_hex_colours
from halx.plotting.data.embedding_sample import find_leaf_anchors, scale_to_unit_square
from halx.plotting.font import SMALL_FONT_SIZE
from halx.plotting.layout import (
    COLUMN_WIDTH_INCHES,
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_image,
    draw_labels,
    draw_marker_colour_bar,
    draw_polylines,
    draw_title,
    truncate_text,
)
from halx.plotting.style import FIGURE_DPI, get_cluster_colour
from halx.populations.model import Population

MAP_SIDE_INCHES = 4.2
MARGIN_FRACTION = 0.04  # of the cells' extent, on each side
MAX_MARKER_COLUMNS = 6
MARKER_TITLE_HEIGHT_INCHES = 0.1
MIN_LABEL_DISTANCE_INCHES = 0.17  # between the centres of two cluster ids


def plot_embedding(
    coordinates: NDArray[np.floating],
    leaves: NDArray[np.integer],
    clusters: Sequence[Population],
    colours: Mapping[int, str],
    title: str,
    method: str = "UMAP",
) -> Figure:
    """Plot cells at `coordinates` (cells × 2) by `clusters`, with a legend of their `colours` (by id).

    `leaves` gives each cell's leaf. `method` is the embedding's name, for the axis labels.
    """
    names = [f"{cluster.id}  {truncate_text(cluster.name, 52)}" for cluster in clusters]
    figure, axes = _create_map_figure(names, [colours[cluster.id] for cluster in clusters], title)
    draw_embedding(axes, coordinates, leaves, clusters, method, colours)
    return figure


def draw_embedding(
    axes: Axes,
    coordinates: NDArray[np.floating],
    leaves: NDArray[np.integer],
    clusters: Sequence[Population],
    method: str = "UMAP",
    colours: Mapping[int, str] | None = None,
    numbered: bool = True,
) -> None:
    """Draw the map of `plot_embedding` on square `axes` and, if `numbered`, each id beside its largest leaf.

    Without `colours`, a cluster's colour depends on its id alone.
    """
    points = scale_to_unit_square(coordinates)
    leaf_count = 1 + max(max(cluster.leaves) for cluster in clusters)
    leaf_sizes = np.bincount(leaves, minlength=leaf_count)
    visible_clusters = [cluster for cluster in clusters if leaf_sizes[list(cluster.leaves)].any()]
    cluster_colours = [
        colours[cluster.id] if colours else get_cluster_colour(cluster.id) for cluster in visible_clusters
    ]
    leaf_rgb = np.zeros((len(leaf_sizes), 3), np.uint8)
    for cluster, rgb in zip(visible_clusters, parse_hex_colours(cluster_colours), strict=True):
        leaf_rgb[list(cluster.leaves)] = rgb
    draw_cells(axes, points, leaf_rgb[leaves], method)
    if numbered:
        largest_leaves = [max(cluster.leaves, key=leaf_sizes.__getitem__) for cluster in visible_clusters]
        anchors = find_leaf_anchors(points, leaves, len(leaf_sizes))[largest_leaves]
        _draw_cluster_ids(axes, anchors, [str(cluster.id) for cluster in visible_clusters], cluster_colours)


def plot_embedding_by_label(
    coordinates: NDArray[np.floating],
    codes: NDArray[np.integer],
    names: Sequence[str],
    colours: Sequence[str],
    title: str,
    method: str,
) -> Figure:
    """Plot cells at `coordinates` (cells × 2), each with its index in `names` and `colours` given by `codes`.

    Cells are drawn in random order, so that no label hides another. `method` is the embedding's name.
    """
    legend = ColourLegend.from_levels(names, colours, COLUMN_WIDTH_INCHES - 0.1)
    if legend.height < 0.4:
        figure = create_fixed_figure(COLUMN_WIDTH_INCHES, COLUMN_WIDTH_INCHES + 0.3 + legend.height)
        draw_title(figure, title)
        legend.draw(figure, 0.1, 0.3)
        side = COLUMN_WIDTH_INCHES - 0.4
        axes = add_axes(figure, 0.3, 0.35 + legend.height, side, side)
    else:
        figure, axes = _create_map_figure([truncate_text(name) for name in names], colours, title)
    order = np.random.default_rng(0).permutation(len(codes))
    draw_cells(
        axes, scale_to_unit_square(coordinates)[order], parse_hex_colours(colours)[codes[order]], method
    )
    return figure


def plot_embedding_by_marker(
    coordinates: NDArray[np.floating], brightness: UInt8Array, markers: Sequence[str], method: str
) -> Figure:
    """Plot a map of the cells at `coordinates` (cells × 2) for each row of `brightness` (`markers` × cells).

    `method` is the embedding's name. The maps are one image, since axes for each would take seconds.
    """
    column_count = int(np.clip(ceil(len(markers) ** 0.5), 3, MAX_MARKER_COLUMNS))
    row_count = ceil(len(markers) / column_count)
    rows, columns = np.divmod(np.arange(len(markers)), column_count)
    side = (PAGE_WIDTH_INCHES - 0.2) / column_count
    side_pixels = round(side * FIGURE_DPI)
    title_pixels = round(MARKER_TITLE_HEIGHT_INCHES * FIGURE_DPI)
    points = scale_to_unit_square(coordinates)
    lookup_table = interpolate_colours(CELL_COLOUR_SCALE, np.linspace(0, 1, 256))
    image = np.full((row_count, title_pixels + side_pixels, column_count, side_pixels, 4), 255, np.uint8)
    for row, column, marker_brightness in zip(rows, columns, brightness, strict=True):
        image[row, title_pixels:, column] = _rasterise_points(points, lookup_table[marker_brightness], side)

    row_stride = side + MARKER_TITLE_HEIGHT_INCHES
    height = row_stride * row_count
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 0.8 + height)
    draw_title(figure, f"Each marker on the {method} map")
    axes = add_axes(figure, 0.1, 0.35, PAGE_WIDTH_INCHES - 0.2, height)
    axes.set_axis_off()
    draw_image(axes, image.reshape(-1, column_count * side_pixels, 4))
    titles = [truncate_text(marker, 20) for marker in markers]
    draw_labels(figure, 0.1 + side * (columns + 0.5), 0.4 + row_stride * rows, titles, align=0.5)
    draw_marker_colour_bar(figure, 0.45 + height, CELL_COLOUR_SCALE, "On each marker's own scale")
    return figure


def build_brightness_columns(brightness: UInt8Array, markers: Sequence[str]) -> dict[str, UInt8Array]:
    """Return `brightness` (`markers` × cells, 0 to 255) as table columns, in percent of each colour scale."""
    percentages = np.round(brightness / 2.55).astype(np.uint8)
    return {f"{marker} (%)": values for marker, values in zip(markers, percentages, strict=True)}


def draw_cells(axes: Axes, points: NDArray[np.floating], rgb: UInt8Array, method: str) -> None:
    """Draw `points` (cells × 2, in the unit square) in `rgb` (cells × 3) on square `axes` labelled by `method`."""
    limits = -MARGIN_FRACTION, 1 + MARGIN_FRACTION
    draw_image(axes, _rasterise_points(points, rgb, _get_width_inches(axes)))
    axes.set(
        aspect=1, xlim=limits, ylim=limits, xticks=[], yticks=[], xlabel=f"{method} 1", ylabel=f"{method} 2"
    )


def _rasterise_points(points: NDArray[np.floating], rgb: UInt8Array, side_inches: float) -> UInt8Array:
    """Return a square RGBA image, first row on top, of `points` (cells × 2) in `rgb`, with later points in front."""
    side_pixels = round(side_inches * FIGURE_DPI)
    diameter = int(np.clip(side_pixels / np.sqrt(len(points)) / 2 + 0.5, 1, 6))
    centres = (points + MARGIN_FRACTION) / (1 + 2 * MARGIN_FRACTION) * side_pixels
    x, y = (centres - diameter / 2).astype(int).clip(0, side_pixels - diameter).T
    offsets = np.indices((diameter, diameter)).reshape(2, -1)
    y_offsets, x_offsets = offsets[:, np.hypot(*(offsets - (diameter - 1) / 2)) <= diameter / 2]
    packed_rgba = np.column_stack([rgb, np.full(len(rgb), 255, np.uint8)]).view(np.uint32)
    image = np.full((side_pixels, side_pixels), 0xFFFFFFFF, np.uint32)
    image[y[:, None] + y_offsets, x[:, None] + x_offsets] = packed_rgba
    return image.view(np.uint8).reshape(side_pixels, side_pixels, 4)[::-1]


def _get_width_inches(axes: Axes) -> float:
    """Return the width of `axes` in inches."""
    return axes.bbox.width / axes.figure.dpi


def _create_map_figure(names: Sequence[str], colours: Sequence[str], title: str) -> tuple[Figure, Axes]:
    """Return a figure and its square axes, with a legend of `names` beside them or, if it is too large, below."""
    side = MAP_SIDE_INCHES
    legend = ColourLegend(names, colours)
    if legend.height <= side and side + legend.width < PAGE_WIDTH_INCHES - 0.4:
        figure = create_fixed_figure(PAGE_WIDTH_INCHES, side + 0.7)
        legend.draw(figure, side + 0.45, 0.35)
        left = 0.3
    else:
        legend = ColourLegend(names, colours, PAGE_WIDTH_INCHES - 0.1)
        figure = create_fixed_figure(PAGE_WIDTH_INCHES, side + 0.9 + legend.height)
        legend.draw(figure, 0.1, side + 0.7)
        left = (PAGE_WIDTH_INCHES - side) / 2
    draw_title(figure, title)
    return figure, add_axes(figure, left, 0.35, side, side)


def _draw_cluster_ids(
    axes: Axes, anchors: Float64Array, texts: Sequence[str], colours: Sequence[str]
) -> None:
    """Draw `texts` in circles of their `colours`, with leader lines to their `anchors` (clusters × 2)."""
    x, y = _separate_labels(anchors, MIN_LABEL_DISTANCE_INCHES / _get_width_inches(axes)).T
    line_x = np.column_stack([anchors[:, 0], x])
    line_y = np.column_stack([anchors[:, 1], y])
    draw_polylines(axes, line_x, line_y, color=TEXT_COLOUR, lw=0.4)
    axes.scatter(x, y, s=125, color=(1, 1, 1, 0.9), edgecolors=colours, lw=0.6, zorder=3, clip_on=False)
    draw_labels(axes, x, y, texts, align=0.5, size=SMALL_FONT_SIZE - 2)


def _separate_labels(anchors: Float64Array, min_distance: float) -> Float64Array:
    """Return, for each of `anchors` (labels × 2), the first point on a spiral that is `min_distance` from the rest.

    The spiral starts beside the anchor, or a label would hide a small cluster. Points are complex numbers here.
    """
    steps = np.arange(200)
    spiral = min_distance * np.sqrt(0.8 + steps / 5) * np.exp(1j * (2.4 * steps + 1))
    points = anchors @ (1, 1j)
    positions = points.copy()
    for index, point in enumerate(points):
        candidates = (point + spiral).view(float).clip(-0.02, 1.02).view(complex)
        obstacles = np.append(positions[:index], points[index + 1 :])
        neighbours = obstacles[np.abs(obstacles - point) < 8 * min_distance]
        is_free = (np.abs(candidates[:, None] - neighbours) > min_distance).all(axis=1)
        positions[index] = candidates[is_free.argmax()]
    return positions.view(float).reshape(-1, 2)
