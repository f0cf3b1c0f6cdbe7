"""The report of a synthetic run, in Chromium. `SyntheticRun` documents the expected values."""

import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Polygon

from halx.io.table_columns import get_table_columns
from halx.plotting.colours import (
    BATCH_COLOURS,
    CASE_COLOUR,
    CELL_COLOUR_SCALE,
    CONTROL_COLOUR,
    assign_population_colours,
)
from halx.preprocessing.gate_subsamples import GatePlot, write_gate_plots
from halx.preprocessing.gates import model
from halx.preprocessing.gates.gate_file import GateFile
from halx.preprocessing.gates.geometry import compute_inside
from halx.preprocessing.gates.store import write_gates
from halx.report.data.cells import sample_rows_by_leaf
from halx.report.data.gates import build_lab_gate_data

MARKUP_SUFFIX = ' <b>x</b><a href="#">y</a></script><img src=x onerror=alert(1)>&amp;=1+1 $\\a$ %{x}'


def find_leaf_colours(page, colours):
    """Return which of `colours` appear in each of the four leaves' regions of the embedding, from left to right."""
    pixels = page.get_pixels("#embedding")
    middle_row = len(pixels) // 2
    regions = np.array_split(pixels[middle_row - 16 : middle_row + 16], 4, axis=1)
    return [{colour for colour in colours if count_matching_pixels(region, colour) > 8} for region in regions]


def count_matching_pixels(pixels, colour):
    """Return the number of `pixels` (height, width, 3) that are within rounding of the hex `colour`."""
    rgb = np.array([*bytes.fromhex(colour[1:])])
    return (np.abs(pixels - rgb).max(axis=2) < 5).sum()


def get_hierarchy_clusters(page):
    """Return the cluster id of each row of the hierarchy panel of `page`."""
    return page.scroll_into_view("#hierarchy").evaluate(
        "[...document.querySelectorAll('#hierarchy .row')].map((row) => Number(row.dataset.cluster))"
    )


def get_profile_medians(page):
    """Return the medians in the profile panel of `page`, rounded to integers, by marker."""
    medians = {}
    for title in page.scroll_into_view("#profile").get_texts("#profile title"):
        median_text = re.search(r"median (\S+),", title.replace("−", "-"))[1]
        medians[title[:2]] = round(float(median_text))
    return medians


def test_the_page_opens_on_its_finding_and_its_panels_follow_slider_clicks_and_colouring(
    open_report, make_synthetic_run
):
    run = make_synthetic_run()
    page = open_report(run)
    cluster_colours = assign_population_colours(run.clustering)
    assert page.get_text("h1") == "kind 2: its cells tell lupus from healthy with an AUC of 0.95"
    assert page.get_texts("#finding-list .pill") == ["M0 ↑"]
    healthy_values, lupus_values = (trace["y"] for trace in page.get_traces("evidence")[1:4:2])
    assert (healthy_values, lupus_values) == ([0] * 4, [1] * 4)
    assert get_hierarchy_clusters(page) == [4, 2, 3]
    assert find_leaf_colours(page, cluster_colours.values()) == [
        {cluster_colours[cluster]} for cluster in (4, 4, 2, 3)
    ]
    assert get_profile_medians(page) == {"M0": 0, "M1": 0, "M2": 4, "M3": 0}

    page.tab.press("#depth", "ArrowRight")
    assert get_hierarchy_clusters(page) == [0, 1, 2, 3]
    assert page.get_text("#depth-value") == "0.5 · 4 clusters"
    assert find_leaf_colours(page, cluster_colours.values()) == [
        {cluster_colours[cluster]} for cluster in (0, 1, 2, 3)
    ]
    page.fill_input("#depth", "2")
    assert get_hierarchy_clusters(page) == [5, 3]
    assert page.get_text("#profile-title") == "5kind 560% of cells"
    page.scroll_into_view("#heatmap")
    column_box = page.tab.locator("#heatmap text:text-is('M3')").bounding_box()
    grid_box = page.tab.locator("#heatmap .grid").bounding_box()
    page.tab.mouse.move(column_box["x"] + 4, grid_box["y"] + 19 * 1.5)
    assert re.fullmatch(r"3 kind 3 M3: median (3\.9|4\.0)\d", page.get_text("#tooltip"))

    page.click_element("#hierarchy .row[data-cluster='3']")
    assert get_profile_medians(page) == {"M0": 0, "M1": 0, "M2": 0, "M3": 4}
    assert find_leaf_colours(page, cluster_colours.values()) == [set(), set(), set(), {cluster_colours[3]}]
    assert page.get_traces("share")[1]["y"] == [40] * 4

    page.select_option("#colouring", label="M1")
    assert find_leaf_colours(page, CELL_COLOUR_SCALE[-1:]) == [set(), {CELL_COLOUR_SCALE[-1]}, set(), set()]
    for column, expected_colours, expected_legend in (
        ("group", (CONTROL_COLOUR, CASE_COLOUR), ["healthy", "lupus"]),
        ("batch", BATCH_COLOURS[:2], ["b0", "b1"]),
    ):
        page.select_option("#colouring", label=column)
        assert set().union(
            *find_leaf_colours(page, [CONTROL_COLOUR, CASE_COLOUR, *BATCH_COLOURS[:2]])
        ) == set(expected_colours)
        assert page.get_texts("#embedding-key span") == expected_legend

    box = page.tab.locator("#embedding").bounding_box()
    page.click_element("#embedding", (55, box["height"] / 2))
    assert page.scroll_into_view("#profile").get_text("#profile-title .name") == "kind 5"
    page.follow_link("at=statistics&table=state&testPopulation=halx:3")
    assert page.get_texts("#test-list :is(.name, .warning)") == ["kind 3", "one batch"]
    assert page.get_traces("losses")[0]["y"][1] == pytest.approx(100 * 40 / 1040, abs=0.001)


def test_names_that_look_like_markup_or_formulas_stay_text_and_simulated_data_are_saved_as_such(
    open_report, make_synthetic_run
):
    run = make_synthetic_run(suffix=MARKUP_SUFFIX, groups=("=healthy", "@lupus"))
    marker = run.markers[0]
    sample = run.samples[1]
    gate = f"dead{MARKUP_SUFFIX}"
    design_key = {"comparison": run.tables["design"].comparison[0], "stratum": "all"}
    doubt = {"kind": "auc", "method": "halx", "cluster": 2, "samples": sample, "reason": "not significant"}
    run.tables["sample_quality"].loc[1, ["flagged", "reason"]] = "yes", "too few cells"
    run.tables |= build_gating_tables(sample, marker, f"naive{MARKUP_SUFFIX}") | {
        "doubts": pd.DataFrame([design_key | doubt], columns=get_table_columns("doubts")),
        "pregate_tests": pd.DataFrame(
            [design_key | {"gate": gate, "case_mean": 0.3, "control_mean": 0.01, "q_value": 0.001}]
        ),
        "alignment_by_population": pd.DataFrame(
            {
                "marker": marker,
                "batch": MARKUP_SUFFIX,
                "quantile": [0.1, 0.5, 0.9],
                "before": 1.0,
                "after": 2.0,
            }
        ).assign(population=MARKUP_SUFFIX),
        "variability": build_variability_table([0.1]).assign(
            method="manual", population=MARKUP_SUFFIX, kind="gate", note=MARKUP_SUFFIX
        ),
    }
    page = open_report(run)
    assert page.get_texts("h1") == [
        f"kind 2{MARKUP_SUFFIX}: its cells tell {run.levels[1]} from {run.levels[0]} with an AUC of 0.95"
    ]
    assert page.get_texts("#finding-list .pill.up") == [f"{marker} ↑"]
    assert f"{gate} removes 30% of the events" in page.get_text("#doubts")
    assert f"{sample} (too few cells)" in page.get_text("#doubts")
    assert page.tab.get_attribute("#finding-list .warning", "title") == f"{sample}: not significant"
    assert page.get_texts("#cells-kept .legendtext") == run.levels
    assert page.get_texts("#profile g text")[0] == marker[:15] + "…"
    assert page.get_texts("#gate-sample option") == [sample]
    assert "(1 of 8)" in page.get_text("#phenotypes .ytick")
    assert page.tab.locator("#pregate-tiles canvas").count() == len(run.samples)
    for chart_id, curve_number, expected_name in (
        ("cells-kept", 0, run.samples[0]),
        ("evidence", 1, run.samples[0]),
        ("auc-depths", 2, f"kind 2{MARKUP_SUFFIX}"),
    ):
        page.evaluate(
            "([id, curveNumber]) => Plotly.Fx.hover(id, [{ curveNumber, pointNumber: 0 }])",
            [chart_id, curve_number],
        )
        assert expected_name in page.get_texts(f"#{chart_id} .hovertext")[0]
    assert page.get_texts("main img, main script, main b:text-is('x'), svg a, svg tspan[style*=bold]") == []

    evidence = pd.read_csv(page.download_file("evidence.tsv"), sep="\t")
    assert evidence.group.tolist() == [f"'{row['group']}" for row in run.sheet]
    assert evidence.value.tolist() == [0, 1] * 4
    assert set(evidence.data) == {"simulated"}
    svg_texts = [
        "".join(element.itertext())
        for element in ElementTree.parse(page.download_file("evidence.svg")).iterfind(".//{*}text")
    ]
    assert f"kind 2{MARKUP_SUFFIX}" in svg_texts[0]
    assert svg_texts[-1] == "Simulated data"


def build_gating_tables(sample, marker, phenotype):
    """Return the tables of a per-sample tree for `sample`, with a split on `marker` and a `phenotype`."""
    nodes = {"parent": [None, 0, 0], "population": ["all", f"{marker}-", f"{marker}+"], "leaf": [None, 0, 1]}
    counts = {"population": ["-", "+", phenotype], "cells": [1, 3, 3], "fraction": [0.25, 0.75, 0.75]}
    return {
        "gate_tree": {
            "sample": [sample] * 3,
            **nodes,
            "marker": [marker, "", ""],
            "threshold": [1.5, None, None],
        },
        "gate_counts": {
            "sample": [sample] * 3,
            **counts,
            "kind": ["leaf", "leaf", "phenotype"],
            "leaf": [0, 1, None],
        },
    }


def build_variability_table(centre_variances):
    """Return a row for each of the clusters' `centre_variances`. None marks a cluster that was not fitted."""
    table = pd.DataFrame(
        {"var_centre": centre_variances, "method": "halx", "kind": "cluster", "population": "some"}
    )
    is_fitted = table.var_centre.notna()
    return table.assign(
        cluster=table.index,
        var_subject=np.where(is_fitted, 0.1, np.nan),
        var_residual=np.where(is_fitted, 0.2, np.nan),
        samples=np.where(is_fitted, 8, 2),
        left_out=np.where(is_fitted, 0, 6),
        note=np.where(is_fitted, "", "Too few centres."),
    )


def test_a_curated_population_is_one_cluster_in_every_panel_and_the_absence_of_findings_is_stated(
    open_report, make_synthetic_run
):
    run = make_synthetic_run(curation={0: "T cells", 3: "T cells"}, planted=(0.95, 0.8, 0.2, "no"))
    page = open_report(run)
    cluster_colours = assign_population_colours(run.clustering)
    assert page.get_text("h1") == "No finding in “group: lupus v healthy”"
    assert page.get_text("#finding-evidence .verdict") == "Not significant."
    assert page.get_text("#depth-value") == "curated · 3 clusters"
    assert get_hierarchy_clusters(page) == [7, 1, 2, 7]
    assert find_leaf_colours(page, cluster_colours.values()) == [
        {cluster_colours[cluster]} for cluster in (7, 1, 2, 7)
    ]
    page.click_element("#hierarchy .row")
    assert page.get_traces("share")[1]["y"] == [50] * 4

    page.rename_cluster("Lymphocytes")
    page.click_element("#merge")
    page.click_element("#hierarchy .row[data-cluster='2']")
    assert page.download_table("hierarchy")[["name", "cells"]].values.tolist() == [
        ["Lymphocytes", 6400],
        ["kind 1", 1600],
    ]
    assert page.download_file("#save-curation").read_text().splitlines()[1:] == [
        f"{node}\tLymphocytes\tm0000000000\tsimulated" for node in (0, 2, 3)
    ]
    page.click_element("#discard")
    assert get_hierarchy_clusters(page) == [7, 1, 2, 7]


def test_without_groups_the_page_explains_comparisons_and_lists_a_whole_depths_variability_in_order(
    open_report, make_synthetic_run
):
    run = make_synthetic_run(groups=(), has_comparison=False)
    run.tables["variability"] = build_variability_table([9, 9, 0.5, None, 2, 9, 9])
    page = open_report(run)
    assert page.get_text("h1") == "No groups were compared"
    assert "comparison: {column: group" in page.get_text("#findings pre")
    assert page.get_texts("#variances .variance > text:last-of-type") == [
        "Not fitted: in 2 of 8 samples. Too few centres.",
        "2.30 ",
        "0.80 ",
    ]
    assert page.download_table("variances").population.tolist() == ["kind 3", "kind 4", "kind 2"]


def test_one_sample_in_one_cluster_has_a_page(open_report, make_synthetic_run):
    page = open_report(make_synthetic_run(sample_count=1, leaf_count=1, groups=(), has_comparison=False))
    assert get_hierarchy_clusters(page) == [0]
    assert "100 cells, 100% of the cells" in page.get_text("#pair-title")


def test_a_change_between_visits_joins_each_subjects_samples(open_report, make_synthetic_run):
    run = make_synthetic_run(planted=(0.95, 0.8, 0.2, "no"))
    for table in run.tables.values():
        if "comparison" in table:
            table["comparison"] = "A name that says nothing of the visits"
    run.tables["design"][["kind", "from_visit", "to_visit"]] = ["change", "pre", "post"]
    run.tables["auc"] = run.tables["auc"][:0]
    design_samples = run.tables["design_samples"]
    design_samples["subject"] = list("abcdabcd")
    design_samples["visit"] = ["pre"] * 4 + ["post"] * 4
    page = open_report(run)
    assert "its fold change from pre to post is 1.9 times higher in lupus than in healthy" in page.get_text(
        "#finding-list td"
    )
    assert page.get_texts("#evidence .xtick") == ["healthypre", "healthypost", "lupuspre", "lupuspost"]
    (lines,) = (trace for trace in page.get_traces("evidence") if trace.get("mode") == "lines")
    assert lines["x"] == [0, 1, None] * 2 + [2, 3, None] * 2


def test_a_thousand_samples_are_all_charted_in_a_page_under_15_mb(open_report, make_synthetic_run):
    run = make_synthetic_run(sample_count=1000, leaf_count=150)
    page = open_report(run)
    assert sum(len(trace["y"]) for trace in page.get_traces("cells-kept")) == 1000
    assert (run.directory / "report.html").stat().st_size < 15e6


def test_the_event_subsample_includes_all_of_a_rare_leaf_and_some_pregated_events():
    leaves = np.repeat(np.int16([-1, 0, 1, 2]), [5000, 90_000, 20, 5000])
    rows = sample_rows_by_leaf(leaves, 1000, np.random.default_rng(0))
    pregated_count, common_count, rare_count, _ = np.bincount(leaves[rows] + 1)
    assert len(set(rows)) == 1000
    assert rare_count == 20
    assert 100 < pregated_count < common_count / 2


@pytest.mark.parametrize(
    ("shape", "axis_count"),
    [
        (model.Ellipsoid((100, 2), ((625, -12.5), (-12.5, 1.25))), 2),
        (model.Polygon(((60.0, 0), (150, 1), (100, 2), (90, 4))), 2),
        (model.Rectangle(((110, np.inf),)), 1),
    ],
)
def test_a_lab_gates_outline_surrounds_the_events_that_are_in_it(shape, axis_count, tmp_path):
    x, y = np.random.default_rng(0).normal([100, 2], [30, 1], (1000, 2)).T.copy()
    gate = model.Gate(("A",), None, shape)
    is_inside = compute_inside(gate, [x, y][:axis_count])
    write_gate_plots(
        tmp_path / "plots",
        ["A"],
        {"s": [GatePlot.from_projection({"x": x, "y": y}, is_inside, np.ones(len(x), bool))]},
    )
    write_gates(tmp_path / "gates", GateFile((gate.path,), {"s": model.Strategy((gate,))}))
    (tile,) = build_lab_gate_data([tmp_path / "plots"], tmp_path / "gates", ["s"])
    points = np.frombuffer(b64decode(tile["points"][0]), np.uint8).reshape(-1, 3)
    is_within_outline = Polygon(tile["outlines"][0]).contains_points(points[:, :2] + 0.5)
    assert 0.1 < is_inside.mean() < 0.9
    assert (is_within_outline == is_inside).mean() > 0.98
