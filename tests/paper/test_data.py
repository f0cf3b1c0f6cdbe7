import csv
import re
from types import SimpleNamespace

import numpy as np
import pytest

from halx.errors import HalxError
from halx.io.archive import read_archive
from workflow.paper.analyses.benchmark_files import select_cells, write_matrices
from workflow.paper.cohorts import build_paper_cohorts, get_levine_sets, select_hipc_example
from workflow.paper.registry import RESOURCES_DIRECTORY, find_data_sets, load_paper_settings


@pytest.fixture
def build_plan(tmp_path, monkeypatch, closed_port_url):
    """Return a function that plans the data sets and cohorts from a `data` directory and `paper` config keys."""
    monkeypatch.chdir(tmp_path)

    def build(data=None, **paper_config):
        """Return the data sets and cohorts for the data directory `data` and the settings `paper_config`."""
        monkeypatch.setenv("HALX_DATA", str(data or ""))
        settings = load_paper_settings({"paper": {"mirror": closed_port_url} | paper_config})
        data_sets = find_data_sets(settings)
        available = {name: data_set for name, data_set in data_sets.items() if data_set.kind != "not run"}
        return SimpleNamespace(
            data=data_sets, available=available, cohorts=build_paper_cohorts(available, settings, 0)
        )

    return build


def read_resource_rows(file_name):
    """Return the rows of the TSV resource `file_name` as dictionaries."""
    return list(csv.DictReader((RESOURCES_DIRECTORY / file_name).read_text().splitlines(), delimiter="\t"))


def get_kinds(plan):
    """Return the kind of each data set in `plan`, by name."""
    return {name: data_set.kind for name, data_set in plan.data.items()}


def test_every_listed_file_is_pinned_to_a_commit_and_a_checksum():
    files = {row[key] for row in read_resource_rows("samples.tsv") for key in ("file", "labels") if row[key]}
    assert files == {row["file"] for row in read_resource_rows("downloads.tsv")}
    for row in read_resource_rows("downloads.tsv"):
        assert re.fullmatch("[0-9a-f]{40}", row["git_blob"])
        assert re.match("https://.*/[0-9a-f]{40}/", row["url"])


def test_local_data_is_labelled_for_what_it_is_and_nothing_is_fetched(build_plan, data, server):
    plan = build_plan(data, mirror=server.url)
    assert get_kinds(plan) == {
        **dict.fromkeys(("levine13", "levine32"), "stand-in"),
        **dict.fromkeys(("gvhd", "krieg"), "full data"),
        **dict.fromkeys(("hsct", "dlbcl", "hipc"), "subset"),
        **dict.fromkeys(("wnv", "nd"), "not run"),
        "lupus": "simulated",
    }
    assert plan.data["hipc"].label == "HIPC: subset (15 of 62 samples)"
    assert select_hipc_example(plan.data["hipc"])[1]["cytometree_table1"].label.startswith(
        "HIPC: stand-in (W2_4"
    )
    assert not server.requests


def test_offline_what_needs_no_data_is_still_planned(build_plan):
    plan = build_plan()
    assert set(plan.cohorts) == {"lupus_paper", "lupus_defaults"}
    assert "cannot be reached" in plan.data["gvhd"].label
    assert "paper.cohorts.wnv" in plan.data["wnv"].label


def test_online_every_public_set_is_used_in_full(build_plan, server):
    server.serve_all_pinned_paths()
    plan = build_plan(mirror=server.url)
    assert {get_kinds(plan)[name] for name in ("levine13", "levine32", "gvhd", "hipc", "krieg")} == {
        "full data"
    }
    assert select_hipc_example(plan.data["hipc"])[1]["cytometree_fig1"].label.startswith(
        "HIPC: full data (W2_6"
    )
    assert select_hipc_example(plan.data["hipc"])[1]["cytometree_fig3"].kind == "full data"
    assert {method for method, _ in server.requests} == {"HEAD"}


def test_a_set_that_has_left_its_server_does_not_stop_the_others(build_plan, server):
    server.serve_all_pinned_paths()
    server.files = {path: body for path, body in server.files.items() if "Levine_13" not in path}
    plan = build_plan(mirror=server.url)
    assert "status 404" in plan.data["levine13"].label
    assert get_kinds(plan)["levine32"] == "full data"


@pytest.mark.parametrize("marker_count", [13, 32])
def test_a_full_levine_file_gives_its_markers_transformed_with_and_without_ungated_cells(
    build_plan, write_levine, tmp_path, marker_count
):
    values, labels = write_levine(tmp_path / "local", marker_count)
    plan = build_plan(tmp_path / "local")
    name = f"levine{marker_count}"
    assert "is not the published file" in plan.data[name].label
    for selection, selected_rows in (("gated", ~np.isnan(labels)), ("all", slice(None))):
        data_set, is_gated, sample = get_levine_sets(plan.available)[f"{name}_{selection}"]
        select_cells(sample.file, data_set.samples[0].file, data_set.entry, is_gated, None, 0)
        write_matrices(tmp_path / "cells.npz", [sample], data_set.preparation)
        arrays = read_archive(tmp_path / "cells.npz")[1]
        np.testing.assert_allclose(arrays[f"{name}/cells"], np.arcsinh(values[selected_rows] / 5), atol=1e-5)
        np.testing.assert_array_equal(arrays[f"{name}/manual"], np.nan_to_num(labels[selected_rows]))


def test_a_users_own_set_joins_table_2_if_it_has_labels(build_plan, tmp_path):
    (tmp_path / "samples.tsv").write_text("sample\tfile\none\tone.csv\n")
    (tmp_path / "panel.tsv").write_text("marker\ttransform\nCD4\tnone\n")
    (tmp_path / "wnv.yaml").write_text("samples: samples.tsv\npanel: panel.tsv\n")
    (tmp_path / "one.csv").write_text("CD4,label\n1,1\n2,2\n")
    plan = build_plan(cohorts={"wnv": "wnv.yaml"})
    assert plan.data["wnv"].label == "WNV: subset (1 of 13 samples, from wnv.yaml)"
    assert plan.cohorts["wnv_t0.25"].event_sources == {"one": tmp_path / "one.csv"}
    with pytest.raises(HalxError, match="has no `comparison`"):
        build_plan(cohorts={"lupus": "wnv.yaml"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": "absent"}, "HALX_DATA is .*absent, which is not a directory"),
        ({"treshold": 1}, 'unknown key "treshold" under paper.*thresholds'),
        ({"halx": {"embedding": {"method": "pca"}}}, "embedding.method"),
        ({"cohorts": {"wnv": "absent.yaml"}}, "absent.yaml"),
    ],
)
def test_a_wrong_setting_is_named_before_any_job(build_plan, settings, message):
    with pytest.raises(HalxError, match=message):
        build_plan(**settings)
