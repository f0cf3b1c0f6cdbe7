"""The data of the report's quality control panels, and the warnings on its first screen."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from halx.io.archive import read_archive
from halx.numerics.arrays import BoolArray
from halx.plotting.colours import BATCH_COLOURS, generate_distinct_colours
from halx.plotting.data.gate_tiles import read_gate_tiles
from halx.plotting.data.quality_tables import BatchQuantiles, compute_gate_losses
from halx.populations.model import Population
from halx.populations.sources.hal import HALX_SOURCE
from halx.report.data.encoding import (
    MAX_TABLE_ROWS,
    JsonObject,
    ResultTables,
    encode_base64,
    encode_columns,
    encode_numbers,
)
from halx.report.data.gates import GateTileData, encode_gate_tiles
from halx.statistics.design.matrix import FDR_THRESHOLD

MAX_CURVE_COUNT = 200


class QualityData(TypedDict):
    """The results of quality control. A list of numbers or of text has an entry for each sample."""

    events: list[int]
    cells: list[int]  # the events that passed the pre-gates
    removed: dict[str, list[float]]  # event counts, by pre-gate
    outliers: list[float | None]  # percentages of the cells
    losses: list[JsonObject]  # for each pre-gate, its colour and the percentages that it removed
    x: list[float]  # MDS coordinates
    y: list[float]
    reasons: list[str]  # why a sample is flagged, or ""
    doubts: JsonObject  # the columns of doubts.tsv
    densities: JsonObject
    tiles: list[GateTileData]  # of the pre-gates
    flagged: NotRequired[JsonObject]  # the populations that come mostly from one batch
    alignment: NotRequired[JsonObject]


class DoubtSummary(TypedDict):
    """The warnings that the page's templates print on its first screen."""

    gates: list[dict[Hashable, object]]  # the significant rows of pregate_tests.tsv, with their designs
    samples: list[dict[Hashable, object]]  # the flagged rows of sample_quality.tsv
    leaning: int  # the number of significant tests that depend on flagged samples
    one_subject: int  # the number of clusters at the main depth that come mostly from one subject


def build_quality_data(
    tables: ResultTables, samples: Sequence[str], densities: Path, pregate_plots: Sequence[Path]
) -> QualityData:
    """Return the quality of `samples`, from `tables`, the archive `densities` and the shards' `pregate_plots`."""
    events = tables["events"].set_index("sample").loc[list(samples)].reset_index()
    percentages_by_gate = compute_gate_losses(events, tables["pregates"])
    gate_colours = generate_distinct_colours(len(percentages_by_gate), BATCH_COLOURS)
    sample_quality = tables["sample_quality"].set_index("sample").loc[list(samples)]
    data = QualityData(
        events=events.events.tolist(),
        cells=events.cells.tolist(),
        removed={
            gate: np.round(percentages * events.events / 100).tolist()
            for gate, percentages in percentages_by_gate.items()
        },
        outliers=encode_numbers(100 * events.outlier_share),
        losses=[
            {"gate": gate, "percent": encode_numbers(percentages), "colour": colour}
            for (gate, percentages), colour in zip(percentages_by_gate.items(), gate_colours, strict=True)
        ],
        x=encode_numbers(sample_quality.x, 4),
        y=encode_numbers(sample_quality.y, 4),
        reasons=sample_quality.reason.fillna("").tolist(),
        doubts=encode_columns(tables["doubts"].fillna("")[:MAX_TABLE_ROWS]),
        densities=_encode_densities(densities, (sample_quality.flagged == "yes").to_numpy()),
        tiles=encode_gate_tiles(read_gate_tiles(pregate_plots, samples)),
    )
    if "batches" in tables:
        data["flagged"] = _encode_flagged_batches(tables["batches"])
    if len(tables.get("alignment_by_population", ())):
        data["alignment"] = _encode_alignment(tables["alignment_by_population"])
    return data


def _encode_flagged_batches(batch_table: pd.DataFrame) -> JsonObject:
    """Return the largest batch, and its contribution, of each flagged population in `batch_table`."""
    flagged_rows = batch_table.query("flagged == 'yes'").sort_values("share", ascending=False, kind="stable")
    largest_batches = flagged_rows.drop_duplicates(["method", "cluster"])
    return encode_columns(largest_batches[["method", "cluster", "batch", "share"]])


def _encode_alignment(alignment_table: pd.DataFrame) -> JsonObject:
    """Return the batches' quantiles, for the populations and markers of `alignment_table` that differ most."""
    quantiles = BatchQuantiles.from_table(alignment_table)
    titles, values = zip(*quantiles.select_largest_ranges(MAX_CURVE_COUNT), strict=True)
    return {
        "titles": titles,
        "batches": quantiles.batches,
        "levels": encode_numbers(100 * quantiles.levels),
        "values": encode_numbers(values),
    }


def _encode_densities(densities: Path, is_flagged: BoolArray) -> JsonObject:
    """Return the histograms in `densities` of the samples in `is_flagged`, and of an even subsample of the rest."""
    metadata, arrays = read_archive(densities)
    stride = len(is_flagged) // MAX_CURVE_COUNT + 1
    rows = np.append(np.flatnonzero(~is_flagged)[::stride], np.flatnonzero(is_flagged))
    heights_by_marker = np.sqrt(arrays["shares"][rows]).transpose(1, 0, 2)
    return {
        "markers": metadata["markers"],
        "limits": encode_numbers(arrays["limits"].T),
        "bins": heights_by_marker.shape[2],
        "rows": rows.tolist(),
        "heights": [encode_base64(255 * heights / heights.max(), "u1") for heights in heights_by_marker],
    }


def summarise_doubts(tables: ResultTables, main_clusters: Sequence[Population]) -> DoubtSummary:
    """Return the warnings in `tables`. Single-subject populations are counted only among `main_clusters`."""
    pregate_tests = []
    if "pregate_tests" in tables:
        tests = tables["pregate_tests"]
        designs = tables["design"][["comparison", "stratum", "kind", "column", "case", "control"]]
        pregate_tests = tests[tests.q_value < FDR_THRESHOLD].merge(designs).to_dict("records")
    doubts = tables["doubts"]
    single_subject_rows = doubts[doubts.kind == "one subject"]
    single_subject_ids = single_subject_rows.cluster[single_subject_rows.method == HALX_SOURCE.method]
    return DoubtSummary(
        gates=pregate_tests,
        samples=tables["sample_quality"].query("flagged == 'yes'").to_dict("records"),
        leaning=len(doubts) - len(single_subject_rows),
        one_subject=int(single_subject_ids.isin([cluster.id for cluster in main_clusters]).sum()),
    )
