"""Text, and the files that a figure is saved as."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from halx.io.tables import read_result
from halx.plotting.figures.auc import plot_drivers
from halx.plotting.layout import create_fixed_figure, draw_title
from halx.plotting.style import save_figure
from halx.plotting.text import TextLabels
from tests.plotting.artists import list_texts


def measure_dark_bounds(figure):
    """Return the first and last row and column of the dark pixels of `figure`."""
    FigureCanvasAgg(figure).draw()
    rows, columns = np.nonzero(np.asarray(figure.canvas.buffer_rgba())[..., 0] < 160)
    return np.array([rows.min(), rows.max(), columns.min(), columns.max()])


@pytest.mark.parametrize("vertical", [False, True])
@pytest.mark.parametrize("text", ["HLA-DR", "A $\\x$ B", "A \\$ B"])
def test_labels_are_drawn_where_matplotlibs_plain_text_would_be(text, vertical):
    actual = create_fixed_figure(2, 1)
    actual.add_artist(TextLabels(0.6, 0.7, [text], actual.transFigure, align=1, vertical=vertical))
    expected = create_fixed_figure(2, 1)
    rotation = 90 if vertical else 0
    expected.text(
        0.6, 0.7, text, size=7, ha="right", va="center_baseline", rotation=rotation, rotation_mode="anchor"
    )
    np.testing.assert_allclose(measure_dark_bounds(actual), measure_dark_bounds(expected), atol=3)


def test_a_pdf_embeds_any_text_as_an_editable_font_and_simulated_data_are_marked(tmp_path):
    figure = create_fixed_figure(3.5, 1)
    draw_title(figure, "γδ Т-клетки $x$")
    save_figure(figure, tmp_path / "a", True, {"name": ["=1+1"]})
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/MediaBox [ 0 0 252 72 ]" in pdf
    assert "Simulated data" in list_texts(figure)
    assert read_result(tmp_path / "a.tsv").data.tolist() == ["simulated"]


def test_a_figure_with_jitter_has_the_same_bytes_each_time(tmp_path):
    cells = np.random.default_rng(0).normal(size=(200, 1))
    sample_indices = np.arange(200) % 10
    colours = {"control": "blue", "case": "red"}
    for stem in ("first", "second"):
        figure = plot_drivers(cells, sample_indices, sample_indices < 5, ["M"], colours, "")
        save_figure(figure, tmp_path / stem, simulated=False)
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"first.{suffix}").read_bytes() == (tmp_path / f"second.{suffix}").read_bytes()
