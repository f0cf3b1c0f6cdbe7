"""From a cohort's files to the gating and variability tables and figures."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from halx.cohort.config import resolve_config
from halx.errors import HalxError
from halx.io.tables import read_result
from halx.pipeline.planning.loading import load_cohort
from halx.populations.counts import write_population_counts
from halx.populations.labelling import cytometree
from halx.populations.labelling.cytometree_tables import write_gate_tables
from halx.populations.labelling.phenotypes import collect_phenotypes
from halx.populations.medians import compute_shard_medians, write_population_medians
from halx.populations.source_files import SourceFiles
from halx.populations.sources.cytometree import build_gating_plan
from halx.populations.store import collect_labels, read_leaves, read_populations
from halx.preprocessing.ingest import ingest_samples
from halx.statistics.variability.table import write_variability_table

PHENOTYPES = "naive: CD4+ CD8- CCR7+\ncycling: CD4+ Ki67+\nboth: CD4+ CD8+\nstained: Flat+\nhelper: CD4+\n"
MAX_TIME = 0.9  # later events are pre-gated


class Study(NamedTuple):
    """A `directory` of input files, and for each sample in `truth`, which events are positive and `retained`."""

    directory: Path
    truth: dict[str, pd.DataFrame]


class GatingResults(NamedTuple):
    """An output `directory`, the files of both sources, and gate `counts` indexed by sample and population."""

    directory: Path
    leaves: SourceFiles
    phenotypes: SourceFiles
    counts: pd.DataFrame


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Simulate three subjects at three centres, of which centre 1 stains brighter. Sample s0 has no CD4 cell."""
    directory = tmp_path_factory.mktemp("gating")
    rng = np.random.default_rng(0)
    truth = {}
    sheet_lines = ["sample,file,subject,centre"]
    for index in range(9):
        subject, centre = divmod(index, 3)
        event_count = 40 if index == 8 else 3000
        cd4_fraction = 0.3 + 0.1 * subject if index else 0
        background = 4.0 if centre == 1 else 0.0
        is_cd4 = rng.random(event_count) < cd4_fraction
        is_positive = pd.DataFrame(
            {
                "CD4": is_cd4,
                "CD8": ~is_cd4,
                "CCR7": rng.random(event_count) < 0.5,
                "Ki67": rng.random(event_count) < 0.2,
            }
        )
        events = 12 * is_positive + rng.normal(background, 1, is_positive.shape)
        events["Flat"] = rng.normal(background, 0.6, event_count)
        events["Time"] = rng.random(event_count)
        events.to_csv(directory / f"{index}.csv", index=False)
        truth[f"s{index}"] = is_positive.assign(retained=events["Time"] <= MAX_TIME)
        sheet_lines.append(f"s{index},{index}.csv,{subject},{centre}")
    (directory / "samples.csv").write_text("\n".join(sheet_lines))
    roles = {"Flat": "type", "CD4": "type", "CD8": "type", "CCR7": "type", "Ki67": "state"}
    panel_rows = "".join(f"{marker},{role},none\n" for marker, role in roles.items())
    (directory / "panel.csv").write_text("marker,role,transform\n" + panel_rows)
    (directory / "phenotypes.txt").write_text(PHENOTYPES)
    return Study(directory, truth)


def load_study_cohort(study, **gating_settings):
    """Return the cohort of `study`, with `gating_settings` added to its config."""
    tables = {key: str(study.directory / f"{key}.csv") for key in ("samples", "panel")}
    gating = {"phenotypes": str(study.directory / "phenotypes.txt"), **gating_settings}
    pregates = [{"gate": "early", "channel": "Time", "high": MAX_TIME}]
    return load_cohort(resolve_config({"name": "x", "gating": gating, "pregates": pregates, **tables}))


def get_ingested_cells(cohort, output_directory):
    """Return the `CellFiles` of all markers of `cohort`, with ingest's archive in `output_directory`."""
    return replace(cohort.get_raw_cell_files("type", "state"), ingested=(output_directory / "ingested",))


def run_gating(study, directory, shard_count=1, **gating_settings):
    """Run every job from ingest to the gate tables on `study`, writing to `directory`."""
    cohort = load_study_cohort(study, **gating_settings)
    plan = build_gating_plan(cohort)
    cells = get_ingested_cells(cohort, directory)
    leaves = SourceFiles.from_results(directory, "cytometree")
    phenotypes = SourceFiles.from_results(directory, "phenotypes")
    gates = directory / "gates"
    ingest_samples(cells, directory / "ingested")
    cytometree.fit_gates(cells, plan, gates, directory / "draw")
    leaf_shards = [directory / f"leaves{shard}" for shard in range(shard_count)]
    phenotype_shards = [directory / f"phenotypes{shard}" for shard in range(shard_count)]
    sample_gates = [directory / f"sample_gates{shard}" for shard in range(shard_count)]
    for shard in range(shard_count):
        shard_cells = replace(cells, files=dict(list(cells.files.items())[shard::shard_count]))
        cytometree.apply_gates(
            shard_cells, plan, gates, leaf_shards[shard], sample_gates[shard], [phenotype_shards[shard]]
        )
    collect_labels(leaf_shards, leaves.labels, leaves.leaf_counts)
    collect_phenotypes(
        phenotype_shards, plan, phenotypes.labels, phenotypes.leaf_counts, phenotypes.populations
    )
    tables = [directory / name for name in ("counts", "tree", "thresholds", "annotation")]
    write_gate_tables(gates, sample_gates, leaves.leaf_counts, phenotypes, leaves.populations, *tables)
    counts = read_result(directory / "counts").set_index(["sample", "population"])
    return GatingResults(directory, leaves, phenotypes, counts)


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    """The results of gating `study` with the default settings."""
    return run_gating(study, tmp_path_factory.mktemp("results"))


def test_every_retained_event_gets_the_leaf_of_its_population(study, results):
    leaves = np.concatenate([read_leaves(results.leaves.labels, sample) for sample in study.truth])
    truth = pd.concat(study.truth.values(), ignore_index=True)
    is_retained = truth["retained"]
    assert ((leaves == -1) == ~is_retained).all()
    contingency = pd.crosstab(leaves[is_retained], (2 * truth["CD4"] + truth["CCR7"])[is_retained])
    assert contingency.shape == (4, 4)
    assert contingency.max(axis=1).sum() > 0.998 * is_retained.sum()
    fraction_sums = results.counts.query("kind == 'leaf'").groupby("sample")["fraction"].sum()
    assert fraction_sums.tolist() == pytest.approx([1] * 9)


def test_phenotypes_count_retained_cells_and_may_use_state_markers(study, results):
    for sample, truth in study.truth.items():
        cell_counts = results.counts.loc[sample, "cells"]
        assert cell_counts["naive"] == pytest.approx(truth.eval("CD4 & CCR7 & retained").sum(), abs=2)
        assert cell_counts["cycling"] == pytest.approx(truth.eval("CD4 & Ki67 & retained").sum(), abs=2)


def test_zero_is_reported_only_if_another_sample_has_the_phenotype(results):
    assert results.counts.loc[("s0", "naive"), ["cells", "status"]].tolist() == [0, "resolved"]
    absent_rows = results.counts.xs("both", level="population")
    assert set(absent_rows["status"]) == {"unresolved"}
    assert absent_rows[["cells", "fraction"]].isna().all(axis=None)


def test_a_brighter_background_at_one_centre_is_not_a_phenotype(results):
    assert set(results.counts.xs("stained", level="population")["status"]) == {"unresolved"}


def test_the_annotation_table_has_the_levels_of_each_leaf(results):
    table = read_result(results.directory / "annotation")
    assert sorted(table["CD4"] + table["CD8"] + table["CCR7"]) == ["+-+", "+--", "-++", "-+-"]


def test_thresholds_are_higher_at_the_brighter_centre(results):
    root_thresholds = (
        read_result(results.directory / "thresholds").query("node == 0").set_index("sample")["threshold"]
    )
    assert root_thresholds["s4"] - root_thresholds["s3"] == pytest.approx(4, abs=0.5)


def test_counts_are_independent_of_the_shard_count(study, results, tmp_path):
    pd.testing.assert_frame_equal(run_gating(study, tmp_path, shard_count=2).counts, results.counts)


def test_a_file_larger_than_the_subsample_is_gated_completely(study, results, tmp_path, monkeypatch):
    monkeypatch.setattr(cytometree, "ADAPTATION_CELLS", 500)
    differences = run_gating(study, tmp_path).counts["cells"] - results.counts["cells"]
    assert differences.abs().max() <= 2


@pytest.mark.parametrize("settings", [{"method": "paper"}, {"per_sample": True}])
def test_a_per_sample_tree_leaves_an_absent_phenotype_unresolved(study, tmp_path, settings):
    counts = run_gating(study, tmp_path, shard_count=2, **settings).counts
    assert counts.loc[("s0", "naive"), "status"] == "unresolved"
    assert counts.loc[("s4", "naive"), "cells"] == study.truth["s4"].eval("CD4 & CCR7 & retained").sum()
    assert set(read_result(tmp_path / "tree")["sample"]) == set(study.truth)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"first_markers": ["CCR5"]}, 'Closest: "CCR7"'), ({"phenotypes": "t_cells"}, '"CD45RA" is not among')],
)
def test_a_marker_missing_from_the_panel_is_an_error_before_any_job(study, settings, message):
    with pytest.raises(HalxError, match=message):
        load_study_cohort(study, **settings)


def test_variability_finds_the_subject_differences_and_the_figures_are_written(study, results, script):
    directory = results.directory
    cohort = load_study_cohort(study)
    write_variability_table(
        cohort.get_subjects_and_centres(),
        cohort.get_sources()[1:],
        [results.leaves, results.phenotypes],
        None,
        directory / "variability",
    )
    table = read_result(directory / "variability").set_index("population")
    assert table.loc["naive", "var_subject"] > 3 * table.loc["naive", "var_centre"]
    assert table.loc["naive", "left_out"] == 1
    assert table.loc["both", "note"].startswith("Too few subjects: 0")
    script("variability_figure", "write_variability_figure")(
        directory / "variability", True, directory / "d.png"
    )
    script("gate_figures", "write_gate_figures")(
        directory / "gates", directory / "draw", True, *(directory / f"{stem}.png" for stem in "abc")
    )
    assert sorted(path.stem for path in directory.glob("*.pdf")) == list("abcd")


def test_a_phenotype_is_a_fraction_of_the_phenotype_that_it_extends(study, results, tmp_path):
    write_population_counts([results.phenotypes], tmp_path / "population_counts")
    table = read_result(tmp_path / "population_counts").set_index(["sample", "population"])
    helper_cells = study.truth["s4"].query("CD4 & retained")
    assert table.loc["s4"].parent.to_dict() == {
        **dict.fromkeys(("naive", "cycling", "both"), "helper"),
        **dict.fromkeys(("stained", "helper"), ""),
    }
    assert table.fraction_of_parent["s4", "cycling"] == pytest.approx(helper_cells.Ki67.mean(), abs=0.002)
    assert table.fraction_of_parent["s4", "helper"] == table.fraction["s4", "helper"]
    assert table.cells["s0", "naive"] == 0
    assert table.loc[("s4", "both"), ["cells", "fraction", "fraction_of_parent"]].isna().all()


def test_each_overlapping_phenotype_has_the_medians_of_its_cells(study, results, tmp_path):
    cells = get_ingested_cells(load_study_cohort(study), results.directory)
    compute_shard_medians(cells, [results.phenotypes], tmp_path / "shard")
    write_population_medians([tmp_path / "shard"], [results.phenotypes], tmp_path / "medians")
    table = read_result(tmp_path / "medians").set_index(["sample", "population"])
    events = pd.read_csv(study.directory / "3.csv")
    for phenotype, condition in {
        "cycling": "CD4 & Ki67 & retained",
        "naive": "CD4 & CCR7 & retained",
    }.items():
        expected = events[study.truth["s3"].eval(condition)].median().drop("Time")
        assert table.loc[("s3", phenotype), expected.index].tolist() == pytest.approx(
            expected.tolist(), abs=1e-4
        )
    assert table.loc[("s3", "both"), "CD4":].isna().all()


def test_the_parent_of_a_leaf_is_the_gate_above_it(results):
    populations = read_populations(results.leaves.populations)
    for leaf, parent in zip(populations.list_distinct(), populations.list_parents(), strict=True):
        assert parent.name == leaf.name.rpartition(" ")[0]
        assert set(leaf.leaves) < set(parent.leaves)
