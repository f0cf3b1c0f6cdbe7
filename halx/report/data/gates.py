"""The data with which the report plots gates: the events, the gating tree's thresholds and the lab's outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from halx.io.archive import read_archive
from halx.numerics.arrays import Float32Array, Float64Array, UInt8Array
from halx.plotting.data.gate_tiles import GateTiles, read_gate_tiles
from halx.preprocessing.gate_subsamples import MAX_PLOTTED_EVENTS, read_gate_plots
from halx.preprocessing.gates.geometry import compute_outline
from halx.preprocessing.gates.store import read_gates
from halx.report.data.encoding import JsonObject, ResultTables, encode_base64, encode_columns, encode_numbers

MAX_TOTAL_POINTS = 200_000  # over all gates and samples, unless that leaves a tile fewer than the minimum
MIN_TILE_POINTS = 100
MAX_TREE_COUNT = 24


class GateTileData(TypedDict):
    """A gate's scatter plots, with a tile for each sample. Both axes run from 0 to 255."""

    gate: str
    axes: list[str]  # the titles
    points: list[str]  # for each sample, the bytes (events, 3) of x, y and membership, in Base64
    unresolved: NotRequired[list[str]]  # for a lab's gate: why it cannot be applied
    outlines: NotRequired[list[list[list[float]]]]  # for a lab's gate: each sample's vertices


class GatingData(TypedDict):
    """The results of cytometree."""

    trees: list[JsonObject]  # the cohort's tree, whose sample is blank, or the first samples' trees
    phenotypes: list[JsonObject]  # each with its fraction in every sample
    thresholds: dict[int, list[float | None]]  # for each node of a cohort's tree, by sample


def build_event_data(events: Path) -> JsonObject:
    """Return the page's data from the archive `events`, which `write_page_events` wrote."""
    metadata, arrays = read_archive(events)
    markers = {
        marker: {"limits": encode_numbers(limits, 5), "levels": encode_base64(levels, "u1")}
        for marker, limits, levels in zip(
            metadata["markers"], arrays["limits"], arrays["levels"], strict=True
        )
    }
    leaves = {
        method: encode_base64(method_leaves, "<i2")
        for method, method_leaves in zip(metadata["methods"], arrays["leaves"], strict=True)
    }
    return {
        "sizes": metadata["sizes"],
        "pregates": metadata["pregates"],
        "markers": markers,
        "leaves": leaves,
    }


def encode_gate_tiles(gate_tiles: Sequence[GateTiles]) -> list[GateTileData]:
    """Return the page's data for each of `gate_tiles`, with the points thinned evenly to bound its size."""
    tile_count = sum(len(tiles.points) for tiles in gate_tiles)
    points_per_tile = max(MAX_TOTAL_POINTS // max(tile_count, 1), MIN_TILE_POINTS)
    stride = -(-MAX_PLOTTED_EVENTS // points_per_tile)
    return [
        GateTileData(
            gate=tiles.gate,
            axes=tiles.axis_titles,
            points=[encode_base64(points[::stride], "u1") for points in tiles.points],
        )
        for tiles in gate_tiles
    ]


def build_lab_gate_data(
    plot_paths: Sequence[Path], gates: Path, samples: Sequence[str]
) -> list[GateTileData]:
    """Return the tiles in `plot_paths` of each gate in the file `gates`, with its outline in each of `samples`."""
    gate_file = read_gates(gates)
    gate_tiles = read_gate_tiles(plot_paths, samples)
    entries = encode_gate_tiles(gate_tiles)
    gates_by_sample = [gate_file.get_strategy(sample).gates_by_path for sample in samples]
    for path, entry, tiles, (_, plots) in zip(
        gate_file.paths, entries, gate_tiles, read_gate_plots(plot_paths, samples), strict=True
    ):
        entry["unresolved"] = [gate.describe() for gate in gate_file.list_unresolved([path])]
        gate_points = np.concatenate([plot.points for plot in plots])
        transform = _fit_tile_transform(gate_points, np.concatenate(tiles.points))
        entry["outlines"] = []
        for sample_gates in gates_by_sample:
            vertices = []
            if transform is not None and path in sample_gates:
                slopes, intercepts = transform
                outline = compute_outline(sample_gates[path].shape) * slopes + intercepts
                vertices = encode_numbers(outline.clip(-1000, 1000), 1)
            entry["outlines"].append(vertices)
    return entries


def _fit_tile_transform(gate_points: Float32Array, tile_points: UInt8Array) -> Float64Array | None:
    """Return the slopes and intercepts (2, axes) that map `gate_points` to `tile_points`, both (events, 3).

    The result is None if the points that are not clipped to the tile's edge do not vary on both axes.
    """
    tile_coordinates = tile_points[:, :2]
    is_interior = ((tile_coordinates > 0) & (tile_coordinates < 255) & np.isfinite(gate_points[:, :2])).all(
        axis=1
    )
    if not is_interior.any() or not np.ptp(tile_coordinates[is_interior], axis=0).all():
        return None
    lines = [
        np.polyfit(gate_points[is_interior, axis], tile_coordinates[is_interior, axis] + 0.5, 1)
        for axis in (0, 1)
    ]
    return np.transpose(lines)


def build_gating_data(tables: ResultTables, samples: Sequence[str]) -> GatingData:
    """Return cytometree's trees, phenotypes and thresholds from `tables`, with values in the order of `samples`."""
    counts = tables["gate_counts"]
    leaf_counts = counts[counts.kind == "leaf"]
    nodes_by_sample = tables["gate_tree"].groupby("sample", sort=False)
    trees = [
        _encode_tree(sample, nodes_by_sample.get_group(sample), leaf_counts)
        for sample in list(nodes_by_sample.groups)[:MAX_TREE_COUNT]
    ]
    phenotypes = [
        {"name": name, "fractions": encode_numbers(rows.set_index("sample").fraction.reindex(samples), 7)}
        for name, rows in counts[counts.kind == "phenotype"].groupby("population", sort=False)
    ]
    thresholds = {}
    has_cohort_tree = not trees[0]["sample"]
    if has_cohort_tree:
        for node, rows in tables["gate_thresholds"].groupby("node"):
            thresholds[node] = encode_numbers(rows.set_index("sample").threshold[list(samples)])
    return GatingData(trees=trees, phenotypes=phenotypes, thresholds=thresholds)


def _encode_tree(sample: str, nodes: pd.DataFrame, leaf_counts: pd.DataFrame) -> JsonObject:
    """Return the tree's `nodes`, with each leaf's fraction of `sample`, or of the cohort if that is blank."""
    if sample:
        leaf_counts = leaf_counts[leaf_counts["sample"] == sample]
    cell_counts = leaf_counts.groupby("leaf").cells.sum()
    fractions = nodes.leaf.map(cell_counts / cell_counts.sum())
    columns = nodes[["parent", "population", "leaf", "marker", "threshold"]].assign(fraction=fractions)
    return {"sample": sample, "nodes": encode_columns(columns)}
