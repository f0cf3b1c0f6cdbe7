"""Read back what a figure displays."""

from matplotlib.text import Text

from halx.plotting.text import TextLabels


def list_texts(figure):
    """Return every label and Matplotlib text in `figure`."""
    labels = [text for artist in figure.findobj(TextLabels) for text in artist.texts]
    return labels + [artist.get_text() for artist in figure.findobj(Text)]


def list_x_tick_labels(axes):
    """Return the texts of the x ticks of `axes`."""
    return [label.get_text() for label in axes.get_xticklabels()]


def format_hex_colour(pixel):
    """Return the RGBA `pixel` in the form "#ff0000"."""
    return "#" + bytes(list(pixel[:3])).hex()
