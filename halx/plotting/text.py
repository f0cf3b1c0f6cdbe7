"""Many single-line labels as one artist, which skips the layout that each Matplotlib Text repeats at every draw."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, Transform
from numpy.typing import ArrayLike

from halx.plotting.colours import TEXT_COLOUR
from halx.plotting.font import POINTS_PER_INCH, SMALL_FONT_SIZE, measure_text_width

HALF_CAP_HEIGHT_EMS = 0.36


class TextLabels(Artist):
    """Plain `texts` of `size` points, each vertically centred on its (`x`, `y`) in the units of `transform`.

    `align` is 0 for left, 0.5 for centre and 1 for right. `colour` is one for all, or one for each text.
    `vertical` text reads upwards.
    """

    zorder = 4

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        texts: Sequence[str],
        transform: Transform,
        align: float = 0,
        size: float = SMALL_FONT_SIZE,
        colour: str | Sequence[str] = TEXT_COLOUR,
        vertical: bool = False,
    ) -> None:
        super().__init__()
        self.set_transform(transform)
        self.texts = [" ".join(text.splitlines()) for text in texts]
        self.points = np.column_stack([np.broadcast_to(values, len(texts)) for values in (x, y)]).astype(
            float
        )
        self.colours = [colour] * len(texts) if isinstance(colour, str) else colour
        self._size = size
        self._angle = 90 if vertical else 0
        # From each point to the start of its text's baseline, in typographic points.
        widths = POINTS_PER_INCH * np.array([measure_text_width([text], size) for text in self.texts])
        offsets = np.column_stack([-align * widths, np.full(len(texts), -HALF_CAP_HEIGHT_EMS * size)])
        self._offsets = offsets @ [[0, 1], [-1, 0]] if vertical else offsets

    def draw(self, renderer: RendererBase) -> None:
        """Draw each text that has finite coordinates on `renderer`."""
        origins = self.get_transform().transform(self.points) + self._offsets * renderer.points_to_pixels(1)
        font = FontProperties(size=self._size)
        context = renderer.new_gc()
        context.set_linewidth(0)
        context.set_snap(False)
        pixels_per_em = np.asarray(renderer.points_to_pixels(self._size)).item()
        outline_transform = Affine2D().scale(pixels_per_em).rotate_deg(self._angle)
        for (x, y), text, colour in zip(origins.tolist(), self.texts, self.colours, strict=True):
            if not text.strip() or not np.isfinite(x + y):
                continue
            if isinstance(renderer, RendererAgg):
                transform = outline_transform + Affine2D().translate(x, y)
                renderer.draw_path(context, _build_outline(text), transform, to_rgba(colour))
            else:  # in a PDF, text stays editable
                context.set_foreground(colour)
                renderer.draw_text(context, x, y, text, font, self._angle)
        context.restore()


@lru_cache(maxsize=4096)
def _build_outline(text: str) -> TextPath:
    """Return the outline of `text` in ems. Labels recur at every depth, and `draw_text` reloads each glyph."""
    return TextPath((0, 0), text, size=1)
