"""From `halx init` to findings, with no edit to the draft's panel or pre-gates."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from halx import read_fcs
from halx.io.tables import read_result
from tests.fcs_files import simulate_ion_counts, write_fcs
from tests.workflow.conftest import Project

CHANNELS = {"Y89Di": "CD45", "Er170Di": "CD3", "Nd142Di": "CD19", "Sm149Di": "CD34", "Ir191Di": "DNA1"}
MEAN_ION_COUNTS = np.array([[300, 150, 0.3, 0.3, 400], [300, 0.3, 150, 0.3, 400], [0.3, 0.3, 100, 150, 800]])


def test_cd45_negative_tetraploid_blasts_are_retained_and_detected_and_a_gate_that_removes_them_is_reported(
    tmp_path,
):
    rng = np.random.default_rng(0)
    project = Project(tmp_path, {})
    (tmp_path / "data").mkdir()
    blast_fractions = np.append(rng.uniform(0.25, 0.35, 6), np.zeros(6))
    for index, blast_fraction in enumerate(blast_fractions):
        means = MEAN_ION_COUNTS[
            rng.choice(3, 1500, p=[0.7 * (1 - blast_fraction), 0.3 * (1 - blast_fraction), blast_fraction])
        ]
        values = simulate_ion_counts(means * rng.lognormal(0, [0.3] * 4 + [0.1], means.shape), rng)
        write_fcs(tmp_path / "data" / f"s{index:02}.fcs", values, list(CHANNELS.values()), list(CHANNELS))
    project.run_halx("init", "data")
    sheet = pd.read_csv(tmp_path / "samples.tsv", sep="\t").assign(group=np.repeat(["ALL", "healthy"], 6))
    sheet.to_csv(tmp_path / "samples.tsv", sep="\t", index=False)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text() + "comparison: {column: group, case: ALL, control: healthy}\n")
    project.run_halx("run", "config.yaml")
    [results_directory] = (tmp_path / "results").iterdir()
    increases = read_result(results_directory / "tables" / "abundance.tsv").query(
        "q_value < 0.05 and effect > 0"
    )
    assert increases.query("method == 'halx' and control_mean < 0.001").case_mean.max() == pytest.approx(
        blast_fractions[:6].mean(), abs=0.03
    )
    assert '<a href="#pregates">' not in (results_directory / "report.html").read_text()

    config.write_text(config.read_text().replace("  - singlets", "  - cd45"))
    project.run_halx("run", "config.yaml")
    assert '<a href="#pregates">cd45</a> removes' in (results_directory / "report.html").read_text()


def test_types_are_drafted_subclustered_curated_and_applied_to_new_files(tmp_path, data):
    project = Project(tmp_path, {})
    fcs_path = data / "mouse_flow" / "68983.fcs"
    project.run_halx("init", data / "mouse_flow")
    project.config = yaml.safe_load((tmp_path / "config.yaml").read_text()) | {"name": "study"}
    assert project.config["cell_types"] == "mouse"
    project.run(subclusters=[{"of": "t cell", "markers": ["cd4", "CD8", "TCRb"]}])
    counts = project.read_table("population_counts").set_index("population")
    assert counts.cells["T cell/CD8 T cell"] == pytest.approx(1407, rel=0.05)
    subcluster_counts = counts[counts.method == "subclusters"]
    assert len(subcluster_counts) > 2 and subcluster_counts.cells.sum() == counts.cells["T cell"]
    assert subcluster_counts.fraction_of_parent.sum() == pytest.approx(1, abs=1e-4)
    clusters = project.read_table("clusters").query("main_depth").sort_values("cells")
    assert clusters.name.iloc[-1].startswith("CD4 T cell")

    clusters[-2:].assign(name="mine")[["cluster", "name", "model"]].to_csv(
        tmp_path / "names.csv", index=False
    )
    project.run("counts", curation="names.csv")
    project.run_halx("predict", project.get_results_directory() / "model.npz", fcs_path, "--output", "new")
    predicted_counts = read_result(tmp_path / "new" / "counts.tsv")
    training_counts = project.read_table("counts")
    assert "mine" in set(predicted_counts.name) and predicted_counts[["name", "cells"]].equals(
        training_counts[["name", "cells"]]
    )
    assert (
        read_result(tmp_path / "new" / "population_counts.tsv").cells.tolist()
        == counts.query("method == 'cell_types'").cells.tolist()
    )


def test_types_are_learnt_from_a_gated_sample_for_one_that_the_workspace_lacks(tmp_path, data):
    gated_sample = read_fcs(data / "mouse_flow" / "68983.fcs")
    (tmp_path / "data").mkdir()
    shutil.copy(data / "mouse_flow" / "68983.fcs", tmp_path / "data")
    perturbed_events = gated_sample.events * np.random.default_rng(0).normal(
        1, 0.01, gated_sample.events.shape
    )
    write_fcs(
        tmp_path / "data" / "other.fcs",
        perturbed_events,
        gated_sample.markers,
        gated_sample.channels,
        keywords={"SPILL": gated_sample.keywords["SPILL"]},
    )
    project = Project(
        tmp_path, {"name": "study", "samples": "samples.tsv", "panel": "panel.tsv", "compensation": "file"}
    )
    project.run_halx("init", "data")
    project.run(
        "results/study/tables/population_counts.tsv",
        gates=str(data / "mouse_flow" / "gating.wsp"),
        cell_types={"learn": "gates"},
    )
    cells = (
        project.read_table("population_counts")
        .query("population == 'CD8 T cells'")
        .set_index(["sample", "method"])
        .cells
    )
    assert cells["other", "cell_types"] == pytest.approx(1407, rel=0.03)
    assert np.isnan(cells["other", "gates"])
