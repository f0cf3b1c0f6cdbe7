"""The figures' font, and the widths of text in it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import matplotlib
from fontTools.ttLib import TTFont
from matplotlib.font_manager import FontEntry, fontManager, get_font

SMALL_FONT_SIZE = 7  # points: the minimum that journals accept, with a margin
POINTS_PER_INCH = 72
BUNDLED_FONT_PATH = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
FONT_FAMILY = "halx"
SHAPING_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")


@cache
def register_font() -> str:
    """Register Matplotlib's DejaVu Sans, with every glyph but no kerning or ligatures, and return the family's name.

    Matplotlib parses the SHAPING_TABLES again for every label and every PDF, at several times the cost of drawing.
    """
    path = Path(matplotlib.get_cachedir(), f"halx-DejaVuSans-{matplotlib.__version__}.ttf")
    if not path.exists():
        with TTFont(BUNDLED_FONT_PATH, recalcTimestamp=False) as font:
            for table in SHAPING_TABLES:
                del font[table]
            with NamedTemporaryFile(dir=path.parent, delete=False) as stream:  # jobs may do this concurrently
                font.save(stream)
        Path(stream.name).replace(path)
    fontManager.ttflist.append(FontEntry(fname=str(path), name=FONT_FAMILY, size="scalable"))
    return FONT_FAMILY


def measure_text_width(texts: Iterable[str], size: float = SMALL_FONT_SIZE) -> float:
    """Return the width in inches of the widest of `texts` at `size` points, or 0 if there is none."""
    em_widths = (sum(map(_measure_advance, text)) for text in texts)
    return max(em_widths, default=0) * size / POINTS_PER_INCH


@cache
def _measure_advance(character: str) -> float:
    """Return the advance width of `character` in ems. One that the font lacks is drawn as a square."""
    font = get_font(BUNDLED_FONT_PATH)
    if not font.get_char_index(ord(character)):
        return 1
    font.set_size(1, POINTS_PER_INCH)
    return font.load_char(ord(character)).linearHoriAdvance / 2**16
