"""The colours, colour scales and orders of levels that the figures and the page share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from halx.cohort.cell_type_table import UNKNOWN_CELL_TYPE
from halx.numerics.arrays import Float64Array, UInt8Array
from halx.populations.model import FLAT_DEPTH, Population, Populations

TEXT_COLOUR = "#1c2430"
MUTED_COLOUR = "#66707d"
NEUTRAL_COLOUR = "#BBBBBB"
# Okabe and Ito's colours, which colour-blind readers can tell apart. No set of dozens can be, so ids are printed too.
OKABE_ITO_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
CONTROL_COLOUR = "#0072B2"
CASE_COLOUR = "#D55E00"
GROUP_COLOURS = (CONTROL_COLOUR, CASE_COLOUR, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
# Paul Tol's muted scheme, so that a batch does not look like a group.
BATCH_COLOURS = ("#332288", "#44AA99", "#882255", "#999933", "#88CCEE", "#CC6677", "#117733", "#AA4499")
# ColorBrewer's YlGnBu, evenly spaced from a marker's negative level to its brightest cells.
MARKER_COLOUR_SCALE = (
    "#ffffd9",
    "#edf8b1",
    "#c7e9b4",
    "#7fcdbb",
    "#41b6c4",
    "#1d91c0",
    "#225ea8",
    "#253494",
    "#081d58",
)
# The same for single cells, whose lightest colour must be visible on white.
CELL_COLOUR_SCALE = ("#d9dcd0", *MARKER_COLOUR_SCALE[2:])
MISSING_LEVEL = "not given"
CANDIDATE_COUNT = (
    4  # a new cluster gets whichever of this many unused colours is farthest from its neighbours'
)


def assign_population_colours(populations: Populations) -> dict[int, str]:
    """Return a hex colour for each id in `populations`. No two populations of one depth have the same.

    A cluster has the colour of its earliest-coloured leaf. So its colour is the same at every depth, and one of
    its children inherits it.
    """
    distinct = populations.list_distinct()
    if populations.main == FLAT_DEPTH:
        known_ids = [population.id for population in distinct if population.name != UNKNOWN_CELL_TYPE]
        colours = dict(zip(known_ids, generate_distinct_colours(len(known_ids)), strict=True))
        return {population.id: colours.get(population.id, NEUTRAL_COLOUR) for population in distinct}
    leaf_colours = _assign_leaf_colours(populations)
    leaf_ranks = {leaf: rank for rank, leaf in enumerate(leaf_colours)}
    return {
        population.id: leaf_colours[min(population.leaves, key=leaf_ranks.__getitem__)]
        for population in (*populations.branches, *distinct)
    }


def _assign_leaf_colours(populations: Populations) -> dict[int, str]:
    """Return each leaf's colour, in the order in which successive splits of the tree need a new one."""
    children: dict[int | None, list[Population]] = defaultdict(list)
    for node in populations.branches:
        children[node.parent].append(node)
    palette = generate_distinct_colours(populations.n_leaves)
    palette_oklab = _convert_to_oklab(parse_hex_colours(palette))
    unused_indices = list(range(len(palette)))
    index_by_leaf: dict[int, int] = {}

    def find_representative_leaf(node: Population) -> int:
        """Descend from `node` through the child with more leaves."""
        while node.id in children:
            node = max(children[node.id], key=lambda child: len(child.leaves))
        return node.leaves[0]

    def assign_colour(leaf: int, neighbours: Iterable[int]) -> None:
        """Give `leaf` the candidate colour that is farthest from those of the leaves `neighbours`."""
        neighbour_indices = [
            index_by_leaf[neighbour] for neighbour in neighbours if neighbour in index_by_leaf
        ]
        candidates = palette_oklab[unused_indices[:CANDIDATE_COUNT], None]
        distances = np.linalg.norm(candidates - palette_oklab[neighbour_indices], axis=2)
        index_by_leaf[leaf] = unused_indices.pop(int(distances.min(axis=1, initial=np.inf).argmax()))

    frontier = list(children[None])
    representatives = [find_representative_leaf(node) for node in frontier]
    while True:
        for index, leaf in enumerate(representatives):
            if leaf not in index_by_leaf:
                assign_colour(leaf, representatives[max(index - 2, 0) : index + 3])
        internal_nodes = [(node.id, index) for index, node in enumerate(frontier) if node.id in children]
        if not internal_nodes:
            break
        node_id, index = max(internal_nodes)
        frontier[index : index + 1] = children[node_id]
        representatives[index : index + 1] = map(find_representative_leaf, children[node_id])
    for leaf in range(populations.n_leaves):
        if leaf not in index_by_leaf:  # the source has no tree
            assign_colour(leaf, [leaf - 1])
    return {leaf: palette[index] for leaf, index in index_by_leaf.items()}


def sort_levels(values: Iterable[str], leading_levels: Sequence[str] = ()) -> list[str]:
    """Return the distinct `values`: `leading_levels` (ignoring case), then in natural order (day2 before day10)."""
    leading_keys = [level.casefold() for level in leading_levels]

    def build_sort_key(level: str) -> tuple[int, bool, list[str | int], str]:
        """Return the sort key of `level`: leading levels first, then natural order, the missing level last."""
        folded_level = level.casefold()
        rank = [*leading_keys, folded_level].index(folded_level)
        tokens = re.split(r"(\d+)", folded_level)
        natural_key = [int(token) if index % 2 else token for index, token in enumerate(tokens)]
        return rank, level == MISSING_LEVEL, natural_key, level

    return sorted(set(values), key=build_sort_key)


def assign_group_colours(levels: Sequence[str], palette: Sequence[str] = GROUP_COLOURS) -> dict[str, str]:
    """Return a hex colour for each of the sorted `levels`, starting with `palette`. MISSING_LEVEL is grey."""
    colours = dict(zip(levels, generate_distinct_colours(len(levels), tuple(palette)), strict=True))
    if MISSING_LEVEL in colours:
        colours[MISSING_LEVEL] = NEUTRAL_COLOUR
    return colours


@cache
def generate_distinct_colours(count: int, palette: tuple[str, ...] = OKABE_ITO_PALETTE) -> tuple[str, ...]:
    """Return `count` hex colours: `palette`, then each time the farthest from all before it (Glasbey et al. 2007)."""
    if count <= len(palette):
        return palette[:count]
    channel_values = np.arange(0, 256, 15)
    grid_rgb = np.stack(np.meshgrid(channel_values, channel_values, channel_values), axis=-1).reshape(-1, 3)
    grid_oklab = _convert_to_oklab(grid_rgb)
    # Exclude colours close to white, black or grey, and those too saturated to print.
    lightness = grid_oklab[:, 0]
    chroma = np.hypot(grid_oklab[:, 1], grid_oklab[:, 2])
    is_usable = (lightness > 0.36) & (lightness < 0.88) & (chroma > 0.05) & (chroma < 0.21)
    candidate_rgb = grid_rgb[is_usable]
    candidate_oklab = grid_oklab[is_usable]
    reserved_oklab = _convert_to_oklab(parse_hex_colours([*palette, NEUTRAL_COLOUR]))
    distances = np.linalg.norm(candidate_oklab[:, None] - reserved_oklab, axis=2).min(axis=1)
    colours = list(palette)
    while len(colours) < count:
        index = distances.argmax()
        colours.append("#{:02X}{:02X}{:02X}".format(*candidate_rgb[index]))
        distances = np.minimum(distances, np.linalg.norm(candidate_oklab - candidate_oklab[index], axis=1))
    return tuple(colours)


def interpolate_colours(scale: Sequence[str], fractions: NDArray[np.floating]) -> UInt8Array:
    """Return the RGB values (shape of `fractions` × 3) of the hex colour `scale` at `fractions` from 0 to 1."""
    stops = np.linspace(0, 1, len(scale))
    channels = [np.interp(fractions, stops, channel) for channel in parse_hex_colours(scale).T]
    return np.stack(channels, axis=-1).astype(np.uint8)


def select_text_colour(background: str) -> str:
    """Return a light or a dark colour, whichever is legible on the hex colour `background`."""
    luma = parse_hex_colours([background])[0] @ (0.3, 0.59, 0.11)
    return "white" if luma < 133 else TEXT_COLOUR


def parse_hex_colours(colours: Sequence[str]) -> UInt8Array:
    """Return the RGB values (colours × 3) of `colours` such as "#0072B2"."""
    digits = "".join(colour.removeprefix("#") for colour in colours)
    return np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 3)


def _convert_to_oklab(rgb: NDArray[np.integer]) -> Float64Array:
    """Convert `rgb` (colours × 3, 0 to 255) to Ottosson's Oklab, in which distances are perceptually uniform."""
    rgb_to_lms = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
    lms_to_lab = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return np.cbrt((rgb / 255) ** 2.2 @ np.transpose(rgb_to_lms)) @ np.transpose(lms_to_lab)
