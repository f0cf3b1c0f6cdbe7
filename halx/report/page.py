"""The assembly of report.html from the files that a run wrote."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from halx.cohort.config_types import Config
from halx.cohort.curation_table import format_model_id
from halx.hal.tree import MergeTree
from halx.io.archive import read_metadata
from halx.io.atomic import write_atomically
from halx.io.tables import read_result
from halx.plotting import colours
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.plotting.data.sample_groups import SheetRows
from halx.populations.depths import ClusterNaming
from halx.populations.model import Populations
from halx.populations.source_files import ProfiledSourceFiles, SourceFiles
from halx.populations.sources.hal import HALX_SOURCE
from halx.populations.sources.lab_gates import LAB_GATES_SOURCE
from halx.populations.sources.registry import PopulationSource
from halx.populations.store import PopulationCounts
from halx.preprocessing.preparation import Preparation
from halx.report.data.clusters import build_cluster_data, build_curation_data
from halx.report.data.comparisons import build_comparison_data, build_marker_mean_data
from halx.report.data.encoding import ResultTables, encode_columns
from halx.report.data.gates import build_event_data, build_gating_data, build_lab_gate_data
from halx.report.data.methods import describe_transforms, summarise_comparisons, summarise_embedding
from halx.report.data.page_data import PageData
from halx.report.data.quality import build_quality_data, summarise_doubts
from halx.report.data.tables import (
    build_grouping_data,
    build_score_data,
    build_source_data,
    build_strata_data,
    build_type_data,
)
from halx.report.render import render_page
from halx.statistics.design.matrix import FDR_THRESHOLD


@dataclass(frozen=True)
class _RunResults:
    """The settings and results of a run that both the page's templates and its scripts need."""

    config: Config
    sheet: SheetRows
    preparation: Preparation
    tables: ResultTables
    tree: MergeTree
    clustering: Populations
    embedding: EmbeddingSample


def write_report(
    *,
    embedding_sample: Path,
    events: Path,
    model: Path,
    naming: Path,
    densities: Path,
    pregate_plots: Sequence[Path],
    table_paths: Mapping[str, Path],
    sources: Sequence[PopulationSource],
    source_files: Sequence[SourceFiles],
    profiled_sources: Sequence[ProfiledSourceFiles],
    sheet: SheetRows,
    preparation: Preparation,
    config: Config,
    simulated: bool,
    versions: Mapping[str, str],
    page: Path,
    lab_gate_plots: Sequence[Path] = (),
    lab_gates: Path | None = None,
) -> None:
    """Write the report to `page`, as a single HTML file that works offline.

    Args:
        embedding_sample: The archive of the embedded cells.
        events: The archive that `write_page_events` wrote.
        model: The clustering model.
        naming: The JSON file of the clusters' automatic and curated names.
        densities: The archive of the samples' marker histograms.
        pregate_plots: Each shard's archive of events on the pre-gates' axes.
        table_paths: The result tables, by name. A panel is omitted if its table is absent.
        sources: All of the run's sources of populations.
        source_files: The files of the sources that are compared between samples, which include HAL-x.
        profiled_sources: The same with their profiles; empty without a comparison.
        sheet: The rows of the sample sheet, with only the columns that may be shared.
        preparation: The markers, transforms and pre-gates.
        config: The run's config, without paths.
        simulated: Whether the data are simulated, which the page then says.
        versions: The versions of the software that computed the inputs, by name.
        page: The output.
        lab_gate_plots: Each shard's archive of events on the axes of the lab's gates.
        lab_gates: The JSON file of the lab's gates, if the run has any.
    """
    tables = {name: read_result(path) for name, path in table_paths.items()}
    counts_by_method = {files.method: PopulationCounts.from_source(files) for files in source_files}
    clustering = counts_by_method[HALX_SOURCE.method].populations
    tree = MergeTree.load(model)
    embedding = EmbeddingSample.load(embedding_sample)
    samples = [row["sample"] for row in sheet]

    data: PageData = {
        **build_cluster_data(tree, tables["tree"].name.tolist(), clustering, embedding),
        "study": config["name"],
        "samples": samples,
        "stateMarkers": [marker.name for marker in preparation.select_roles("state").markers],
        "colours": {
            "heat": colours.MARKER_COLOUR_SCALE,
            "cells": colours.CELL_COLOUR_SCALE,
            "apart": colours.OKABE_ITO_PALETTE,
        },
        "curation": build_curation_data(clustering, ClusterNaming(**json.loads(naming.read_text()))),
        "events": build_event_data(events),
        "groupings": build_grouping_data(sheet, tables),
        "strata": build_strata_data(tables, samples),
        "embedding": "t-SNE" if config["embedding"]["method"] == "tsne" else "UMAP",
        "simulated": simulated,
        "clustered": HALX_SOURCE.method,
        "sources": {
            source.method: build_source_data(source, counts_by_method.get(source.method))
            for source in sources
        },
        "quality": build_quality_data(tables, samples, densities, pregate_plots),
    }
    _add_optional_tables(data, tables)
    if "design" in tables:
        data["comparisons"] = build_comparison_data(tables, samples)
        data["means"] = build_marker_mean_data(tables, profiled_sources)
        data["fdr"] = FDR_THRESHOLD
    if lab_gates:
        tiles = build_lab_gate_data(lab_gate_plots, lab_gates, samples)
        data["labGates"] = {"method": LAB_GATES_SOURCE.method, "tiles": tiles}

    results = _RunResults(config, sheet, preparation, tables, tree, clustering, embedding)
    context = _build_template_context(results, model, events, versions)
    with write_atomically(page) as temporary_path:
        temporary_path.write_text(render_page(context, data), encoding="utf-8")


def _add_optional_tables(data: PageData, tables: ResultTables) -> None:
    """Add to `data` the cell types, scores, gating trees and variability, where `tables` has them."""
    if "cell_types" in tables:
        data["cellTypes"] = build_type_data(tables["cell_types"])
    if len(tables.get("scores_by_depth", ())):  # empty if too few of the lab's gates are resolved
        data["scores"] = build_score_data(tables["scores_by_depth"])
    if "gate_tree" in tables:
        data["gating"] = build_gating_data(tables, data["samples"])
    if "variability" in tables:
        data["variability"] = encode_columns(tables["variability"].fillna({"note": ""}))


def _build_template_context(
    results: _RunResults, model: Path, events: Path, versions: Mapping[str, str]
) -> dict[str, object]:
    """Return the variables of the Jinja templates, from `results` and the metadata of `model` and `events`."""
    tables = results.tables
    clustering = results.clustering
    preparation = results.preparation.to_dict()
    type_marker_count = len(results.preparation.select_roles("type").markers)
    model_metadata = read_metadata(model)
    model_id = format_model_id(model_metadata["fingerprint"])
    return {
        "config": results.config,
        "config_text": yaml.safe_dump(dict(results.config), sort_keys=False, allow_unicode=True),
        "preparation": preparation,
        "transforms": describe_transforms(results.preparation.markers),
        "sheet": results.sheet,
        "events": int(tables["events"].events.sum()),
        "cells": int(tables["events"].cells.sum()),
        "embedded": len(results.embedding.leaf),
        "embedding": summarise_embedding(results.embedding, results.config["embedding"], type_marker_count),
        "compensated": read_metadata(events)["compensated"],
        "clustering": clustering,
        "model": model_metadata | {"id": model_id, "leaves": results.tree.n_leaves},
        "compared": summarise_comparisons(tables, results.sheet) if "design" in tables else False,
        "doubts": summarise_doubts(tables, clustering.depths[clustering.main]),
        "versions": versions,
    }
