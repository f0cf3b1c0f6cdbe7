"""One whole run of a small cohort, checked against FlowIO, pandas and the Python interface."""

import json
import re

import anndata
import flowio
import flowkit
import numpy as np
import pandas as pd
import pytest

from halx import HalX
from halx.io.table_columns import find_column_types
from halx.io.tables import read_result
from halx.populations.store import read_populations
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1

SAMPLE = "HD002_PBMC"
SPECIAL_SAMPLE_NAMES = {
    "HD001_PBMC": "001",
    "HD003_PBMC": "NA",
    "SLE001_PBMC": "a b/{c}",
    "SLE002_PBMC": "=1+1",
}


def read_flowio_events(path):
    """Return the raw events of the FCS file at `path`, as FlowIO reads them."""
    file = flowio.FlowData(str(path))
    return pd.DataFrame(file.as_array(preprocess=False), columns=file.pnn_labels)


@pytest.fixture(scope="module")
def study(project):
    """Run the project with special characters in its names, and check that its inputs are unmodified."""
    data_directory = project.directory / "data"
    sheet = pd.read_csv(data_directory / "samples.tsv", sep="\t")
    sheet["sample"] = sheet["sample"].replace(SPECIAL_SAMPLE_NAMES)
    (data_directory / sheet.loc[0, "file"]).rename(data_directory / "tube {1} $HOME 'a'.fcs")
    sheet.loc[0, "file"] = "tube {1} $HOME 'a'.fcs"
    sheet = sheet.assign(
        patient_name=[f"Secret {index}" for index in sheet.index],
        dob="1931-07-09",
        arm=[*"AB" * 4, "Placebo"],
    )
    (data_directory / "phenotypes.txt").write_text(
        "T: CD3+ CD19-\nCD4 T, all: CD3+ CD19- CD4+\nnone: CD3+ CD19+ CD14+\n"
    )
    sheet.to_csv(data_directory / "samples.tsv", sep="\t", index=False)
    original_contents = {path: path.read_bytes() for path in data_directory.iterdir()}
    project.config |= {
        "populations": "data/populations.tsv",
        "export": ["fcs", "anndata"],
        "gating": {"phenotypes": "data/phenotypes.txt"},
        "share": {"columns": ["Arm"]},
        "sorting": [{"of": "CD4 T, all", "markers": ["CD3", "CD4", "CD8", "CD19"]}],
        "comparison": {"case": "lupus", "control": "healthy"},
    }
    assert project.run().stdout.strip() == f"Report: {project.get_results_directory() / 'report.html'}"
    assert {path: path.read_bytes() for path in data_directory.iterdir()} == original_contents
    return project


@pytest.fixture(scope="module")
def cells(study):
    """One sample's markers, transformed without halx, and its stored leaves."""
    panel = pd.read_csv(study.directory / "data" / "panel.tsv", sep="\t")
    events = read_flowio_events(study.directory / "data" / f"{SAMPLE}.fcs")
    table = np.arcsinh(events[panel.channel].set_axis(panel.marker, axis=1) / 5)
    return table.assign(
        label=events.label,
        leaf=np.load(study.get_results_directory() / "labels/halx" / f"{SAMPLE}.npz")["leaf"],
    )


def map_leaves_to_clusters(study, depth=None):
    """Return the cluster of each leaf at the cv-score `depth`, or at the main depth."""
    clusters = study.read_table("clusters")
    depth_rows = clusters[clusters.main_depth if depth is None else clusters.cv_score == depth]
    return {int(leaf): row.cluster for row in depth_rows.itertuples() for leaf in row.leaves.split()}


def test_every_event_is_pregated_or_counted_once_at_each_of_five_depths(study):
    counts = study.read_table("counts")
    events = study.read_table("events").set_index("sample")
    assert set(SPECIAL_SAMPLE_NAMES.values()) < set(events.index)
    assert events.events.sum() == 16_000
    assert (events.events - events.cells).equals(study.read_table("pregates").groupby("sample").removed.sum())
    totals = counts.pivot_table("cells", "sample", "cv_score", "sum")
    assert totals.eq(events.cells, axis=0).all(axis=None)
    assert np.allclose(counts.groupby(["sample", "cv_score"]).fraction.sum(), 1)
    assert counts.groupby("cv_score").cluster.nunique().nunique() == 5
    assert (counts.groupby(["cv_score", "cluster"]).size() == 9).all()


def test_counts_and_medians_are_those_of_the_labelled_events(study, cells):
    retained_cells = cells[cells.leaf >= 0]
    counts, medians = (
        table[table["sample"] == SAMPLE] for table in map(study.read_table, ("counts", "medians"))
    )
    for depth in counts.cv_score.unique():
        by_cluster = retained_cells.drop(columns=["label", "leaf"]).groupby(
            retained_cells.leaf.map(map_leaves_to_clusters(study, depth))
        )
        depth_counts = counts[(counts.cv_score == depth) & (counts.cells > 0)]
        assert dict(zip(depth_counts.cluster, depth_counts.cells, strict=True)) == by_cluster.size().to_dict()
        expected = by_cluster.median()
        actual = medians[medians.cv_score == depth].set_index("cluster").loc[expected.index, expected.columns]
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_python_gives_the_workflows_clusters_from_the_workflows_model(study, cells):
    retained_cells = cells[cells.leaf >= 0]
    predicted = HalX.load(study.get_results_directory() / "model.npz").predict(
        retained_cells.drop(columns=["label", "leaf", "CD57"])
    )
    assert (
        np.mean(predicted == retained_cells.leaf.map(map_leaves_to_clusters(study))) > 0.999
    )  # arcsinh in float64 here


def test_scores_are_those_of_the_true_labels(study, cells):
    retained_cells = cells[cells.leaf >= 0]
    score = (
        study.read_table("scores").set_index(["sample", "method", "metric"]).value[SAMPLE, "halx", "mean_f1"]
    )
    assert score == pytest.approx(
        compute_mean_f1(
            build_contingency_table(
                retained_cells.label, retained_cells.leaf.map(map_leaves_to_clusters(study))
            )
        )
    )
    assert score > 0.6
    manual = read_populations(study.get_results_directory() / "work/manual/populations.json").list_distinct()
    assert {cluster.name for cluster in manual} <= set(
        read_result(study.directory / "data/populations.tsv").population
    )


def test_exported_fcs_keeps_every_event_and_channel(study, cells):
    original = read_flowio_events(study.directory / "data" / f"{SAMPLE}.fcs")
    exported = read_flowio_events(study.get_results_directory() / "export/fcs" / f"{SAMPLE}.fcs")
    pd.testing.assert_frame_equal(exported[original.columns], original)
    assert (exported.halx == cells.leaf.map(map_leaves_to_clusters(study)).fillna(-1)).all()


def test_exported_fcs_files_name_their_clusters_and_agree_on_ranges_that_cover_them(study):
    files = [flowio.FlowData(str(path)) for path in study.get_results_directory().glob("export/fcs/*.fcs")]
    assert len(files) == 9 and len({tuple(file.pnr_values) for file in files}) == 1
    assert all((file.as_array(preprocess=False) <= file.pnr_values).all() for file in files)
    names = study.read_table("clusters").query("main_depth").set_index("cluster").name.to_dict()
    actual = json.loads(files[0].text[f"halx_p{files[0].pnn_labels.index('halx') + 1}_names"])
    population_table = read_result(study.get_results_directory() / "export/fcs_populations.tsv").query(
        "channel == 'halx'"
    )
    assert (
        {int(cluster_id): name for cluster_id, name in actual.items()}
        == names
        == dict(population_table[["value", "population"]].values)
    )


def test_the_table_and_both_exports_agree_on_embedding_coordinates(study, cells):
    table = study.read_table("embedding")
    sample_rows = table[table["sample"] == SAMPLE].set_index("event")
    assert len(sample_rows) > 500 and sample_rows.cluster.equals(
        cells.leaf.map(map_leaves_to_clusters(study))[sample_rows.index].astype(int)
    )
    deviations = table.groupby("cluster")[["x", "y"]].transform("median") - table[["x", "y"]]
    assert deviations.abs().median().sum() < table.x.std() / 3  # so coordinates belong to the right cells
    fcs = read_flowio_events(study.get_results_directory() / "export/fcs" / f"{SAMPLE}.fcs")[
        ["halx_map_x", "halx_map_y"]
    ]
    np.testing.assert_allclose(fcs, sample_rows[["x", "y"]].reindex(fcs.index, fill_value=0), atol=1e-3)
    exported = anndata.read_h5ad(study.get_results_directory() / "export/cells.h5ad")
    sample_cells = exported[exported.obs["sample"] == SAMPLE]
    np.testing.assert_allclose(
        sample_cells.obsm["X_umap"], sample_rows[["x", "y"]].reindex(sample_cells.obs.event), atol=1e-3
    )
    assert list(exported.obs_names) == [
        f"{name}:{event}" for name, event in exported.obs[["sample", "event"]].values
    ]


def test_exported_anndata_contains_the_retained_cells_with_their_clusters_and_groups(study, cells):
    exported = anndata.read_h5ad(study.get_results_directory() / "export/cells.h5ad")
    assert (
        exported.obs["sample"].value_counts().to_dict()
        == study.read_table("events").set_index("sample").cells.to_dict()
    )
    sample_cells = exported[exported.obs["sample"] == SAMPLE]
    retained_cells = cells[cells.leaf >= 0]
    assert sample_cells.obs.event.tolist() == retained_cells.index.tolist()
    np.testing.assert_allclose(sample_cells.X, retained_cells[exported.var_names], atol=1e-5)
    assert [int(name.split(":")[0]) for name in sample_cells.obs.halx] == retained_cells.leaf.map(
        map_leaves_to_clusters(study)
    ).tolist()
    assert set(sample_cells.obs.group) == {"healthy"}


def test_shared_outputs_contain_no_path_and_only_used_or_requested_columns(study):
    report, exported = (study.get_results_directory() / name for name in ("report.html", "export/cells.h5ad"))
    for path in (
        report,
        exported,
        study.get_results_directory() / "model.npz",
        *study.get_results_directory().glob("export/fcs/*.fcs"),
    ):
        assert not re.search(rb"Secret \d|1931-07|patient_name|a cohort", path.read_bytes()), path
    assert b"Placebo" in report.read_bytes()
    assert b"Placebo" in exported.read_bytes()


def test_phenotypes_are_tested_and_exported_like_any_population(study):
    counts = study.read_table("population_counts").query(
        "method == 'phenotypes' and population == 'CD4 T, all'"
    )
    assert set(counts.parent) == {"T"}
    tested = study.read_table("abundance").query("method == 'phenotypes'").set_index("name")
    assert tested.status.to_dict() == {"T": "tested", "CD4 T, all": "tested", "none": "untested"}
    cases = counts[counts["sample"].str.match("SLE|a b|=")]
    assert tested.case_mean["CD4 T, all"] == pytest.approx(cases.fraction.mean())
    for table in ("auc", "state"):
        assert "tested" in set(study.read_table(table).query("method == 'phenotypes'").status)
    exported = read_flowio_events(study.get_results_directory() / "export/fcs" / f"{SAMPLE}.fcs")[
        "phenotypes_CD4 T all"
    ]
    assert (exported == 1).sum() == counts.set_index("sample").cells[SAMPLE]


def test_flowkit_sorts_a_phenotype_from_a_raw_file(study):
    counts = study.read_table("sorting_counts").set_index("sample").loc[SAMPLE]
    last_step = study.read_table("sorting").iloc[-1]
    gates = flowkit.parse_gating_xml(str(study.get_results_directory() / "sorting" / counts.file))
    is_in_gate = gates.gate_sample(
        flowkit.Sample(str(study.directory / "data" / f"{SAMPLE}.fcs"))
    ).get_gate_membership(last_step.gate)
    is_target = (
        read_flowio_events(study.get_results_directory() / "export/fcs" / f"{SAMPLE}.fcs")[
            "phenotypes_CD4 T all"
        ]
        == 1
    )
    assert (is_in_gate.sum(), is_target[is_in_gate].sum(), is_target.sum()) == (
        counts.events,
        counts.found,
        counts.wanted,
    )
    assert last_step.f1 > 0.95 and last_step.data == "simulated"


def test_box_plots_show_the_counted_fractions_and_a_new_comparison_redraws_no_other_figure(study):
    plotted = read_result(
        study.get_results_directory() / "figures/comparisons/group_lupus_v_healthy/abundance.tsv"
    )
    counts = pd.concat(
        [study.read_table("counts"), study.read_table("gate_counts"), study.read_table("population_counts")]
    )
    counts = counts.assign(name=counts.name.fillna(counts.population)).drop_duplicates(["sample", "name"])
    joined = plotted.merge(counts, on=["sample", "name"])
    assert len(joined) == len(plotted) == 8 * 9 and np.allclose(joined.measure, 100 * joined.fraction)
    comparisons = [
        study.config["comparison"] | {"predict": True},
        {"column": "arm", "case": "A", "control": "B"},
    ]
    assert {rule for rule in study.list_planned_rules(comparison=comparisons) if "figure" in rule} == {
        "comparison_figures"
    }


def test_manual_gates_have_the_counts_and_medians_of_their_labels(study, cells):
    names = read_result(study.directory / "data/populations.tsv").set_index("label").population
    gated = cells[(cells.leaf >= 0) & (cells.label > 0)]
    expected = gated.CD3.groupby(gated.label.map(names)).agg(["size", "median"])
    counts, medians = (
        study.read_table(table)
        .query("method == 'manual'")
        .set_index(["sample", "population"])
        .loc[SAMPLE]
        .loc[expected.index]
        for table in ("population_counts", "population_medians")
    )
    assert counts.cells.tolist() == expected["size"].tolist()
    np.testing.assert_allclose(medians.CD3, expected["median"], atol=1e-5)


def test_every_table_has_declared_types(study):
    for path in study.get_results_directory().glob("tables/*"):
        assert find_column_types(list(read_result(path))), path


def test_predict_gives_a_training_file_its_own_counts_and_overwrites_nothing(study):
    command = "predict", "results/study/model.npz", f"data/{SAMPLE}.fcs"
    assert "% outliers" in study.run_halx(*command).stdout
    counts = study.read_table("counts").query("sample == @SAMPLE").reset_index(drop=True)
    pd.testing.assert_frame_equal(read_result(study.directory / "predictions/counts.tsv"), counts)
    assert "already holds files" in study.run_halx(*command, check=False).stderr


def test_a_damaged_model_is_rejected(study):
    (study.directory / "cut.npz").write_bytes(
        (study.get_results_directory() / "model.npz").read_bytes()[:-100]
    )
    assert (
        "damaged" in study.run_halx("predict", "cut.npz", f"data/{SAMPLE}.fcs", "-o", "x", check=False).stderr
    )
    assert not (study.directory / "x").exists()


def test_a_config_maps_a_cohort_onto_a_saved_model(study):
    study.run("counts", name="again", model="results/study/model.npz", panel=None, pregates=None, seed=5)
    pd.testing.assert_frame_equal(study.read_table("counts", "again"), study.read_table("counts"))
    assert (study.get_results_directory("again") / "model.npz").read_bytes() == (
        study.get_results_directory() / "model.npz"
    ).read_bytes()


def test_one_core_and_a_reversed_sheet_give_identical_labels(study):
    header, *rows = (study.directory / "data/samples.tsv").read_text().splitlines()
    (study.directory / "data/reversed.tsv").write_text("\n".join([header, *reversed(rows)]))
    study.run("counts", "--cores", "1", name="one", samples="data/reversed.tsv")
    for labels in (study.get_results_directory() / "labels/halx").iterdir():
        assert (
            labels.read_bytes()
            == (study.get_results_directory("one") / "labels/halx" / labels.name).read_bytes()
        )


def test_curation_reaches_every_table_without_retraining_and_only_for_its_own_model(study):
    clusters = study.read_table("clusters")
    merged = clusters[clusters.main_depth].nlargest(2, "cells")
    model = clusters.model[0]
    rows = "".join(f"{cluster},Big two,{model}\n" for cluster in merged.cluster)
    (study.directory / "names.csv").write_text("cluster,name,model\n" + rows.replace(model, "m0123456789"))
    assert model in study.run(curation="names.csv", check=False).stderr
    (study.directory / "names.csv").write_text("cluster,name,model\n" + rows)
    model_mtime_ns = (study.get_results_directory() / "model.npz").stat().st_mtime_ns
    study.run(curation="names.csv")
    assert (study.get_results_directory() / "model.npz").stat().st_mtime_ns == model_mtime_ns
    curated = study.read_table("counts").query("cv_score == 'curated' and name == 'Big two'")
    assert curated.cells.sum() == merged.cells.sum()
    for table in ("auc", "abundance", "state"):
        assert "Big two" in set(study.read_table(table).name)
    assert "Big two" in (study.get_results_directory() / "report.html").read_text()
