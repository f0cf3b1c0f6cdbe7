"""The comparison's tables, from a simulated study's files and true labels."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from halx.cohort.config import resolve_config
from halx.cohort.simulated_populations import PLANTED_SHIFT, POPULATIONS
from halx.cohort.simulation import write_study
from halx.io.fcs_events import read_fcs
from halx.io.tables import read_result
from halx.pipeline.planning.cohort import Cohort
from halx.pipeline.planning.loading import load_cohort
from halx.populations.model import Population, Populations
from halx.populations.source_files import ProfiledSourceFiles, SourceFiles
from halx.populations.store import write_labels, write_leaf_counts, write_populations
from halx.preprocessing.cohort_alignment import align_batches
from halx.preprocessing.ingest import ingest_samples
from halx.statistics.overlap_counts import write_population_overlaps
from halx.statistics.tables import write_auc_tables, write_differential_tables, write_findings_tables

SIMULATION = {"cases": 12, "controls": 9, "cells": 100_000, "tissues": ["PBMC", "PMN"], "batch_effect": 0.3}
COMPARISON = {"case": "lupus", "control": "healthy", "within": "tissue"}
LEAVES = [Population(leaf, population.name, (leaf,)) for leaf, population in enumerate(POPULATIONS)]
T_CELLS = LEAVES[0]
PLANTED = LEAVES[23]
NEUTROPHILS = Population(24, "Neutrophils", (20, 21, 22, 23))
CLUSTERING = Populations(24, {"0.9": (T_CELLS, NEUTROPHILS), "0.7": (T_CELLS, *LEAVES[20:])}, "0.7")


class ProfiledStudy(NamedTuple):
    """A simulated `cohort`, and the `directory` and `files` of its aligned profiles."""

    directory: Path
    cohort: Cohort
    files: ProfiledSourceFiles


def write_true_populations(cohort, directory):
    """Write the simulated labels of `cohort` to `directory` as a source, and return its files."""
    source = SourceFiles(
        "halx", directory / "labels", directory / "clustering.json", directory / "counts.npz"
    )
    for sample in cohort.samples:
        true_labels = read_fcs(sample.file).events[:, -1].astype(np.int16)
        write_labels(source.labels, sample.name, {"leaf": true_labels - 1})
    write_populations(source.populations, CLUSTERING)
    write_leaf_counts(source.labels, source.leaf_counts)
    return source


def align_cohort(cohort, directory):
    """Align the batches of `cohort` on all its samples, write the results to `directory`, and return its cells."""
    batches = cohort.get_column("batch")
    ingested_path = directory / "ingested.npz"
    alignment_path = directory / "alignment.json"
    cells = replace(cohort.get_raw_cell_files("type"), ingested=(ingested_path,), batches=batches)
    ingest_samples(cells, ingested_path)
    table_paths = (directory / "alignment.tsv", directory / "within.tsv")
    align_batches(cells, batches, list(batches), None, 20_000, 0, alignment_path, *table_paths)
    return replace(cells, alignment=alignment_path)


@pytest.fixture(scope="module")
def study(tmp_path_factory, script):
    """Return the simulated study, with its cells aligned and profiled."""
    directory = tmp_path_factory.mktemp("study")
    write_study(directory, SIMULATION, seed=0)
    input_paths = {key: str(directory / f"{key}.tsv") for key in ("samples", "panel")}
    cohort = load_cohort(resolve_config({"name": "study", "comparison": COMPARISON, **input_paths}))
    source = write_true_populations(cohort, directory)
    write_population_overlaps([source], list(cohort.event_sources), directory / "overlaps.npz")
    files = ProfiledSourceFiles.from_source(source)
    script("profile_populations")(
        cells=align_cohort(cohort, directory),
        labels=source.labels,
        populations=source.populations,
        method=source.method,
        forest_cells=4000,
        seed=0,
        profiles=files.profiles,
    )
    return ProfiledStudy(directory, cohort, files)


def compute_tables(study, output_directory, sheet=None):
    """Write the comparison's tables of `study` to `output_directory`, and return them by name.

    `sheet` replaces the study's sample sheet.
    """
    config = study.cohort.config
    overlaps = study.directory / "overlaps.npz"
    inputs = {
        "sources": [study.files],
        "sheet": sheet or study.cohort.get_sheet_rows(),
        "comparison": config["comparison"],
    }

    def get_paths(*names):
        """Return the output path of each table in `names`, keyed by name."""
        return {name: output_directory / f"{name}.tsv" for name in names}

    write_differential_tables(
        **inputs, overlaps=overlaps, **get_paths("abundance", "state", "design", "design_samples")
    )
    write_auc_tables(**inputs, settings=config["auc"], seed=0, **get_paths("state", "auc", "drivers"))
    write_findings_tables(
        **inputs,
        overlaps=overlaps,
        named_methods=(),
        nested=output_directory / "nested_findings.tsv",
        **get_paths("abundance", "state", "auc", "findings", "survival_curves"),
    )
    return {path.stem: read_result(path) for path in output_directory.glob("*.tsv")}


@pytest.fixture(scope="module")
def tables(study, tmp_path_factory):
    """Return the study's tables by name."""
    return compute_tables(study, tmp_path_factory.mktemp("tables"))


def test_the_planted_subset_has_the_top_auc_with_its_markers_and_their_directions(tables):
    top_test = tables["auc"].iloc[0]
    assert (top_test.stratum, top_test.cluster, top_test.finding) == ("PMN", PLANTED.id, "yes")
    expected_drivers = {
        f"{marker} {'up' if shift > 0 else 'down'}" for marker, shift in PLANTED_SHIFT.items()
    }
    assert set(top_test.markers.split(", ")[:4]) == expected_drivers
    parent_test = tables["auc"].query("stratum == 'PMN' and cluster == @NEUTROPHILS.id").iloc[0]
    assert parent_test.auc < top_test.auc
    assert parent_test.cell_auc < 0.6 < top_test.cell_auc


def test_the_planted_subset_is_the_only_finding_and_its_other_markers_are_nested(tables):
    findings = tables["findings"]
    assert findings[["kind", "stratum", "cluster"]].to_numpy().tolist() == [["state", "PMN", PLANTED.id]]
    nested_tests = tables["nested_findings"].query("cluster == @PLANTED.id and kind == 'state'")
    assert len(nested_tests) >= 2
    assert {*findings.marker, *nested_tests.marker} <= set(PLANTED_SHIFT)


def test_state_effects_equal_the_planted_shifts(tables):
    effects = tables["state"].query("stratum == 'PMN' and cluster == @PLANTED.id").set_index("marker").effect
    assert effects[list(PLANTED_SHIFT)].to_dict() == pytest.approx(PLANTED_SHIFT, abs=0.12)


@pytest.mark.parametrize("table_name", ["auc", "abundance", "state"])
def test_a_cluster_that_is_absent_from_a_tissue_is_untested(tables, table_name):
    rows = tables[table_name].query("stratum == 'PBMC' and cluster == @PLANTED.id")
    assert set(rows.status) == {"untested"}
    assert rows.q_value.isna().all()


@pytest.mark.parametrize("table_name", ["auc", "abundance", "state"])
def test_a_cluster_at_two_depths_has_two_rows_and_counts_as_one_hypothesis(tables, table_name):
    table = tables[table_name]
    assert set(table.query("cluster == 0").cv_score) == {0.7, 0.9}
    distinct_tests = table.drop(columns="cv_score").drop_duplicates().query("status == 'tested'")
    expected = multipletests(distinct_tests.p_value, method="fdr_bh")[1]
    assert distinct_tests.q_value.to_numpy() == pytest.approx(expected)


def test_the_thread_count_does_not_change_the_auc_table(study, tables, tmp_path, monkeypatch):
    monkeypatch.setattr("halx.statistics.tables.get_thread_count", lambda: 3)
    pd.testing.assert_frame_equal(compute_tables(study, tmp_path)["auc"], tables["auc"])


def test_a_stratum_without_controls_is_untested_while_the_other_is_tested(study, tmp_path):
    sheet = [
        row | {"group": "lupus"} if row["tissue"] == "PBMC" else row for row in study.cohort.get_sheet_rows()
    ]
    statuses = compute_tables(study, tmp_path, sheet)["abundance"].groupby("stratum").status.agg(set)
    assert statuses.to_dict() == {"PBMC": {"untested"}, "PMN": {"tested"}}


def test_alignment_reduces_the_standard_deviation_between_batches(study):
    table = read_result(study.directory / "alignment.tsv").query("quantile == 0.8")
    standard_deviations = table.groupby("marker")[["before", "after"]].std().mean()
    assert standard_deviations.after < standard_deviations.before / 3
