"""Figures laid out in inches. With hundreds of labels, automatic layout and ticks cost more than the drawing."""

from collections.abc import Mapping, Sequence
from math import ceil
from textwrap import shorten
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Transform
from numpy.typing import ArrayLike
from PIL import Image

from halx.numerics.arrays import Float64Array, UInt8Array
from halx.plotting.colours import MUTED_COLOUR, interpolate_colours
from halx.plotting.data.sample_groups import SampleGroups
from halx.plotting.font import measure_text_width
from halx.plotting.style import create_figure
from halx.plotting.text import TextLabels
from halx.populations.curation import CURATED_DEPTH
from halx.populations.model import Population

PAGE_WIDTH_INCHES = 7.2  # two columns of a journal
COLUMN_WIDTH_INCHES = 3.5
ROW_HEIGHT_INCHES = 0.12
MAX_LABEL_LENGTH = 46  # characters
MAX_LEGEND_LEVELS = 24
LEGEND_TEXT_OFFSET_INCHES = 0.13  # from the left edge of a swatch to its text
COLOUR_BAR_WIDTH_INCHES = 1.3
GOLDEN_RATIO_CONJUGATE = 0.618034


def create_fixed_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` by `height` inches, with no automatic layout."""
    figure = create_figure(width, height)
    figure.set_layout_engine(None)
    return figure


def build_inch_transform(figure: Figure) -> Transform:
    """Return the transform from inches, rightwards and downwards from the top left corner of `figure`."""
    width, height = figure.get_size_inches()
    return Affine2D().scale(1 / width, -1 / height).translate(0, 1) + figure.transFigure


def add_axes(figure: Figure, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
    """Add axes of `width` by `height` inches, `left` and `top` inches from the top left corner of `figure`.

    `options` are passed to `Figure.add_axes`.
    """
    figure_width, figure_height = figure.get_size_inches()
    bottom = figure_height - top - height
    bounds = (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height)
    axes = figure.add_axes(bounds, **options)
    axes.locator_params(nbins=4)
    return axes


def draw_labels(
    parent: Figure | Axes, x: ArrayLike, y: ArrayLike, texts: Sequence[str], **options: Any
) -> None:
    """Draw `texts` at `x` and `y`: inches if `parent` is a figure, else data units. `options` go to TextLabels."""
    transform = build_inch_transform(parent) if isinstance(parent, Figure) else parent.transData
    parent.add_artist(TextLabels(x, y, texts, transform, **options))


def draw_spaced_labels(
    axes: Axes, x: ArrayLike, y: ArrayLike, texts: Sequence[str], label_x: float, min_gap: float
) -> None:
    """Draw `texts` in a column at `label_x`, at least `min_gap` apart, with leader lines to their `x` and `y`.

    All are in data units.
    """
    order = np.argsort(-np.asarray(y), kind="stable")
    point_x = np.asarray(x)[order]
    point_y = np.asarray(y)[order]
    offsets = min_gap * np.arange(len(order))
    label_y = np.minimum.accumulate(point_y + offsets) - offsets
    line_x = np.column_stack([point_x, np.full(len(order), label_x)])
    line_y = np.column_stack([point_y, label_y])
    draw_polylines(axes, line_x, line_y, color=MUTED_COLOUR, lw=0.3, zorder=1, scalex=False, scaley=False)
    draw_labels(axes, label_x, label_y, [f" {texts[index]}" for index in order])


def draw_polylines(axes: Axes, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
    """Draw a line through each row of `x` and `y` (lines × vertices). `options` are passed to `Axes.plot`.

    They are one artist, separated by NaN, which a PDF stores far faster than a collection.
    """
    coordinates = np.array(np.broadcast_arrays(x, y), dtype=float)
    separated = np.pad(coordinates, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    axes.plot(*separated.reshape(2, -1), **options)


class RasterImage(Artist):
    """Opaque `pixels` (rows from the top × columns × RGBA) that fill `axes`.

    `imshow` would convert them to floats and back, at every draw.
    """

    def __init__(self, axes: Axes, pixels: UInt8Array) -> None:
        super().__init__()
        self.pixels = pixels
        self._bbox = axes.bbox

    def draw(self, renderer: RendererBase) -> None:
        """Draw on `renderer`: unresampled in a vector format, and else by nearest neighbours."""
        left, bottom, width, height = self._bbox.bounds
        context = renderer.new_gc()
        bottom_up_pixels = self.pixels[::-1]
        if renderer.option_scale_image():
            renderer.draw_image(context, left, bottom, bottom_up_pixels, Affine2D().scale(width, height))
        else:
            size = round(left + width) - round(left), round(bottom + height) - round(bottom)
            resized = Image.fromarray(bottom_up_pixels).resize(size, Image.Resampling.NEAREST)
            renderer.draw_image(context, round(left), round(bottom), np.array(resized))
        context.restore()


def draw_image(axes: Axes, pixels: UInt8Array) -> None:
    """Fill `axes` with opaque `pixels` (rows from the top × columns × RGBA)."""
    axes.add_artist(RasterImage(axes, pixels))


def draw_rectangles(
    figure: Figure, left: ArrayLike, top: ArrayLike, size: tuple[float, float], colours: Any
) -> None:
    """Draw rectangles filled with `colours`, of one `size` (width, height), at each `left` and `top`, in inches."""
    corners = np.stack(np.broadcast_arrays(left, top), axis=-1).reshape(-1, 1, 2)
    vertices = corners + np.multiply(size, [(0, 0), (1, 0), (1, 1), (0, 1)])
    figure.add_artist(
        PolyCollection(
            list(vertices), facecolors=colours, linewidths=0, transform=build_inch_transform(figure)
        )
    )


def draw_title(figure: Figure, title: str) -> None:
    """Draw `title` at the top left of `figure`, at 9 points or, if that would not fit, down to 5."""
    fitting_size = 9 * (figure.get_figwidth() - 0.2) / (measure_text_width([title], 9) or 1)
    draw_labels(figure, 0.1, 0.17, [title], size=round(np.clip(fitting_size, 5, 9), 1))


def plot_placeholder(message: str) -> Figure:
    """Return a figure of `message` alone, for an output that has no data to display."""
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 0.7)
    draw_title(figure, message)
    return figure


def format_depth_title(depth: str, cluster_count: int) -> str:
    """Return a title such as "12 clusters at cv-score 0.9" for `cluster_count` clusters at `depth`."""
    count_text = "1 cluster" if cluster_count == 1 else f"{cluster_count} clusters"
    return f"{count_text}, curated" if depth == CURATED_DEPTH else f"{count_text} at cv-score {depth}"


def truncate_text(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `text` on one line of at most `max_length` characters, ending in an ellipsis if it is longer."""
    line = shorten(text, len(text) + 1, placeholder="")
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


class ColourLegend:
    """`names` beside their `colours`, in as many columns as fit in `max_width` inches, and at least one.

    Its `width` and `height` in inches are known before it is drawn, so that a figure can be sized for it.
    """

    def __init__(
        self,
        names: Sequence[str],
        colours: Sequence[str],
        max_width: float = 0,
        row_height: float = ROW_HEIGHT_INCHES,
    ) -> None:
        self.names = list(names)
        self.colours = list(colours)
        self._row_height = row_height
        self._column_width = LEGEND_TEXT_OFFSET_INCHES + measure_text_width(names) + 0.12
        max_column_count = max(int(max_width / self._column_width), 1)
        self._row_count = max(ceil(len(names) / max_column_count), 1)
        self.width = self._column_width * ceil(len(names) / self._row_count)
        self.height = row_height * self._row_count

    @classmethod
    def from_clusters(
        cls, clusters: Sequence[Population], colours: Mapping[int, str], row_height: float = ROW_HEIGHT_INCHES
    ) -> Self:
        """Return one column of the ids and names of `clusters`. `colours` are by id, and `row_height` in inches."""
        names = [f"{cluster.id}  {cluster.name}" for cluster in clusters]
        return cls(names, [colours[cluster.id] for cluster in clusters], row_height=row_height)

    @classmethod
    def from_levels(
        cls, levels: Sequence[str], colours: Sequence[str], max_width: float = PAGE_WIDTH_INCHES - 0.2
    ) -> Self:
        """Return a legend of the first MAX_LEGEND_LEVELS `levels` in their `colours`, and a count of the rest."""
        names = [truncate_text(level, 30) for level in levels[:MAX_LEGEND_LEVELS]]
        swatch_colours = list(colours[:MAX_LEGEND_LEVELS])
        if len(levels) > MAX_LEGEND_LEVELS:
            names.append(f"and {len(levels) - MAX_LEGEND_LEVELS} more")
            swatch_colours.append("none")
        return cls(names, swatch_colours, max_width)

    @classmethod
    def from_groups(cls, groups: SampleGroups, max_width: float = PAGE_WIDTH_INCHES - 0.2) -> Self:
        """Return a legend of the levels of `groups`, which is empty if there is only one."""
        if len(groups.levels) > 1:
            return cls.from_levels(groups.levels, groups.colours, max_width)
        return cls([], [])

    def draw(self, figure: Figure, left: float, top: float) -> None:
        """Draw the legend `left` and `top` inches from the top left corner of `figure`."""
        columns, rows = np.divmod(np.arange(len(self.names)), self._row_count)
        x = left + self._column_width * columns
        y = top + self._row_height * (rows + 0.5)
        draw_rectangles(figure, x, y - 0.045, (0.09, 0.09), self.colours)
        draw_labels(figure, x + LEGEND_TEXT_OFFSET_INCHES, y, self.names)


def draw_marker_colour_bar(figure: Figure, top: float, scale: Sequence[str], title: str) -> None:
    """Draw the hex colour `scale` of a marker's expression, `top` inches down `figure`, with `title` beside it."""
    left = 0.4
    right = left + COLOUR_BAR_WIDTH_INCHES
    fractions = np.linspace(0, 1, 48)
    segment_width = 0.04 * COLOUR_BAR_WIDTH_INCHES  # segments overlap, or antialiasing would leave seams
    segment_lefts = np.linspace(left, right - segment_width, len(fractions))
    draw_rectangles(
        figure, segment_lefts, top, (segment_width, 0.08), interpolate_colours(scale, fractions) / 255
    )
    draw_labels(figure, [left, right], top + 0.17, ["negative", "bright"], align=0.5)
    draw_labels(figure, right + 0.1, top + 0.04, [title])


def compute_jitter(count: int) -> Float64Array:
    """Return `count` offsets between −0.5 and 0.5, from a low-discrepancy sequence that is the same in every run."""
    return (np.arange(count) * GOLDEN_RATIO_CONJUGATE + 0.5) % 1 - 0.5
