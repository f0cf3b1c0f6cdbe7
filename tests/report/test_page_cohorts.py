"""The report of two real cohorts, in Chromium and Firefox, against the tables of the same runs.

Both runs are made once, so every test that needs them is in this file.
"""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from halx.io.tables import read_result
from tests.report.test_page_methods import check_statements

ROUNDING_TOLERANCE = 0.0051  # two decimals; JavaScript and Python round a tie differently
RESPONSE_COMPARISON = "response: R v NR"
CLUSTER_COUNT = 50  # requested, and about a third of the leaves that a fit gives
KRIEG_CONFIG = {
    "pregates": [{"gate": "cd45", "low": 2}, "singlets"],
    "downsample": {"cells": 12_000},
    "embedding": {"pca_components": 99, "epochs": 100},
    "depths": {"clusters": [CLUSTER_COUNT, 12]},
    "gating": {"cells": 10_000, "max_leaves": 8},
    "auc": {"trees": 60, "cells": 1000},
    "comparison": [
        {"column": "response", "case": "R", "control": "NR", "covariates": ["batch"], "predict": True},
        {"column": "group", "case": "melanoma", "control": "healthy", "within": "tissue"},
    ],
}
BALL_CONFIG = {
    "scaling": "per_marker",
    "downsample": {"cells": 6000},
    "embedding": {"cells": 2000, "epochs": 100},
    "linkage": {"weighted": False, "refine": False},
    "depths": {"clusters": [8]},
    "gating": {"enabled": False},
    "comparison": [{"time": "days", "event": "relapsed", "predict": True}, {"column": "days"}],
}
FIND_OVERLAPS_SCRIPT = """() => {
  const intersects = (a, b) =>
    a.left + 1 < b.right && b.left + 1 < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom;
  const overlaps = (node, other) =>
    node !== other && intersects(node.getBoundingClientRect(), other.getBoundingClientRect());
  return [...document.querySelectorAll(":is(header, .depth-bar, h3, .controls, .buttons) > *")]
    .filter((node) => [...node.parentNode.children].some((other) => overlaps(node, other)))
    .map((node) => node.outerHTML);
}"""


@dataclass(eq=False)
class Study:
    """A project in `directory`, which is run through the command line with the keys of `config`."""

    directory: Path
    config: dict

    @classmethod
    def from_cohort(cls, directory, cohort_directory, config, **extra_columns):
        """Run `halx init` on `cohort_directory`, use the cohort's sheet with `extra_columns`, and build the report."""
        study = cls(directory, config)
        study.run_command("init", cohort_directory)
        sheet = pd.read_csv(cohort_directory / "samples.tsv", sep="\t").assign(**extra_columns)
        sheet["file"] = [cohort_directory / name for name in sheet.file]
        sheet.to_csv(directory / "samples.tsv", sep="\t", index=False)
        study.run_until("report_page", "count")
        return study

    def run_command(self, *arguments):
        """Run halx with `arguments` in the project's directory, and assert that it succeeds."""
        process = subprocess.run(
            [sys.executable, "-m", "halx", *arguments], cwd=self.directory, capture_output=True
        )
        assert process.returncode == 0, process.stderr.decode()

    def run_until(self, *rule_names, **config_overrides):
        """Write the config with `config_overrides`, and run the workflow as far as `rule_names`."""
        base_config = {
            "name": "study",
            "samples": "samples.tsv",
            "panel": "panel.tsv",
            "compensation": "none",
        }
        (self.directory / "study.yaml").write_text(
            yaml.safe_dump(base_config | self.config | config_overrides)
        )
        self.run_command("run", "study.yaml", "--cores", "1", "--until", *rule_names)

    @property
    def results(self):
        """The results directory."""
        return self.directory / "results" / "study"

    def read_table(self, name, query="index >= 0"):
        """Return the rows of the result table `name` that match the pandas `query`."""
        return read_result(self.results / "tables" / f"{name}.tsv").query(query)


@pytest.fixture(scope="module")
def krieg(data, tmp_path_factory):
    """Return the melanoma study, with three samples assigned to a stratum that is too small to test."""

    def assign_tissues(sheet):
        """Return a tissue for each row of `sheet`: marrow for three samples, blood for the others."""
        return np.where(sheet["sample"].isin(["HD1", "NR1", "R1"]), "marrow", "blood")

    return Study.from_cohort(
        tmp_path_factory.mktemp("krieg"), data / "krieg", KRIEG_CONFIG, tissue=assign_tissues
    )


@pytest.fixture(scope="module")
def ball(data, tmp_path_factory):
    """Return the leukaemia study, which has a survival and a numeric comparison."""
    return Study.from_cohort(tmp_path_factory.mktemp("ball"), data / "ball", BALL_CONFIG)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def open_study(request, open_tab):
    """Return a function that gives a study's `ReportPage`, which is loaded once in each browser."""
    return cache(lambda study: open_tab(request.param).open_url((study.results / "report.html").as_uri()))


@pytest.fixture
def page(open_study, krieg):
    """Yield the report of `krieg` at its findings, and then check that it had no errors."""
    report_page = open_study(krieg).follow_link("at=findings")
    yield report_page
    assert report_page.errors == []


class SamplePoint(NamedTuple):
    """A sample's marker in a Plotly chart."""

    value: float
    symbol: str
    batch: str


def get_sample_points(traces):
    """Return the points of the Plotly `traces` that show a sample, by its name."""
    points = {}
    for trace in traces:
        if trace.get("mode") == "markers" and "text" in trace:
            for text, value, symbol in zip(trace["text"], trace["y"], trace["marker"]["symbol"], strict=True):
                sample, batch, *_ = text.split("<br>")
                points[sample] = SamplePoint(value, symbol, batch)
    return points


@pytest.mark.parametrize("name", ["krieg", "ball"])
def test_each_statement_of_the_methods_is_true_of_the_run(name, request):
    study = request.getfixturevalue(name)
    methods_text = check_statements(study)
    expected = {
        "krieg": ["not an accuracy", "marrow had too few", "left out 10"],
        "ball": ["balanced accuracy"],
    }
    assert [phrase for phrase in expected[name] if phrase not in methods_text] == []


def test_the_first_screen_has_each_comparisons_findings_in_order_with_their_subjects(page, krieg):
    findings = krieg.read_table("findings")
    design = krieg.read_table("design")
    assert findings.population.iloc[0] in page.get_text("h1")
    for index, name in enumerate(design.comparison.unique()):
        page.click_element(f"#comparison-tabs button >> nth={index}")
        expected = findings[findings.comparison == name]
        assert page.get_text(f"#comparison-tabs button >> nth={index}") == f"{name}{len(expected)}"
        if expected.empty:
            assert page.get_text("h1") == f"No finding in “{name}”"
            continue
        actual = page.download_table("finding-list")
        top_finding = expected.iloc[0]
        assert (
            actual[["rank", "name", "cases"]].values.tolist()
            == expected[["rank", "population", "cases"]].values.tolist()
        )
        np.testing.assert_allclose(actual[["effect", "q_value"]], expected[["effect", "q_value"]], rtol=1e-4)
        assert re.search(
            rf"{top_finding.cases:g} \w+ and {top_finding.controls:g} \w+ subjects",
            page.get_text("#finding-list td"),
        )
        if top_finding.kind == "abundance":
            fold_change, higher_group = re.search(
                r"([\d.]+) times as abundant in (\w+)", page.get_text("h1")
            ).groups()
            assert float(fold_change) ** (1 if higher_group in ("R", "melanoma") else -1) == pytest.approx(
                2**top_finding.effect, rel=0.05
            )
    assert "marrow: 2 melanoma and 1 healthy subjects" in page.get_text("#overview")
    assert "R7 (too few cells)" in page.get_text("#doubts")


def test_filters_are_exact_and_a_row_shows_its_samples_and_batches(page, krieg):
    state = krieg.read_table(
        "state", f"comparison == '{RESPONSE_COMPARISON}' and method == 'halx' and marker == 'CD3'"
    )
    row = state[state.cases + state.controls < 20].nsmallest(1, "p_value").iloc[0]
    page.follow_link("at=statistics&comparison=0&table=state")
    page.select_option("#test-marker", "CD3")
    assert set(page.download_table("test-list").marker) == {"CD3"}  # the panel has CD33, CD34, CD38 and CD303
    page.select_option("#test-population", f"halx:{row.cluster}")
    assert page.download_table("test-list").effect.tolist() == [pytest.approx(row.effect, rel=1e-4)]

    points = get_sample_points(page.get_traces("test-values"))
    counts = krieg.read_table("counts", f"cluster == {row.cluster}").set_index("sample").cells
    assert set(points) == {name for name, cells in counts.items() if cells >= 5 and name[:2] != "HD"}
    case_values = [point.value for name, point in points.items() if name[0] == "R"]
    assert np.mean(case_values) == pytest.approx(row.case_mean, abs=1e-3)
    assert f"rests on {row.cases:g} R and {row.controls:g} NR subjects" in page.get_text("#test-evidence")

    page.follow_link("at=statistics&comparison=0&table=auc&testMarker=CD3")
    drivers = krieg.read_table("drivers", f"comparison == '{RESPONSE_COMPARISON}' and marker == 'CD3'")
    tests = page.download_table("test-list")
    assert set(zip(tests.method, tests.cluster, strict=True)) == set(
        zip(drivers.method, drivers.cluster, strict=True)
    )
    page.select_option("#test-marker", "")
    tests = page.download_table("test-list")[:10]
    drivers = krieg.read_table("drivers", f"comparison == '{RESPONSE_COMPARISON}'")
    visible_drivers = tests[["method", "cluster"]].merge(
        drivers.drop_duplicates(["method", "cluster", "marker"])
    )
    expected_labels = [
        f"{driver.marker} {'↑' if driver.direction == 'up' else '↓'}"
        for driver in visible_drivers.query("supported == 'yes'").itertuples()
    ]
    assert page.get_texts("#test-list .pill:is(.up, .down)") == expected_labels


def test_a_row_beyond_show_more_takes_the_highlight_and_brings_its_plot_on_screen(page, krieg):
    page.follow_link("at=statistics&comparison=0&table=abundance")
    page.click_element("#test-list .more")
    row = page.download_table("test-list").query("method == 'halx'").loc[25:].iloc[0]
    page.click_element(f"#test-list tbody tr >> nth={row.name}")
    assert (
        page.get_texts("#test-list .chosen .name") == page.get_texts("#test-evidence .name") == [row["name"]]
    )
    top, bottom = page.get_vertical_extent("#test-values")
    assert 0 < top < bottom < page.height
    points = get_sample_points(page.get_traces("test-values"))
    counts = krieg.read_table("counts", f"cluster == {row.cluster}")
    assert {name: point.value for name, point in points.items()} == pytest.approx(
        {
            name: 100 * fraction
            for name, fraction in zip(counts["sample"], counts.fraction, strict=True)
            if name[:2] != "HD"
        }
    )
    assert {(point.symbol, point.batch) for point in points.values()} == {
        ("circle", "Data23"),
        ("square", "Data29"),
    }


def test_prediction_and_survival_show_the_runs_curves(page, open_study, krieg, ball):
    page.click_element("#comparison-tabs button >> nth=0")
    roc = krieg.read_table("prediction_roc")
    score = krieg.read_table("prediction_scores").iloc[0]
    assert page.get_traces("predicted")[1]["y"] == pytest.approx(roc.true_positive_rate.tolist(), abs=1e-4)
    auc = re.search(r"AUC ([\d.]+) in 20 held-out subjects", page.get_text("#prediction-summary"))[1]
    assert float(auc) == pytest.approx(score.value, abs=ROUNDING_TOLERANCE)

    page = open_study(ball).follow_link("at=findings&comparison=0")
    finding = page.download_table("finding-list").fillna("").iloc[0]
    curves = ball.read_table(
        "survival_curves", f"cluster == {finding.cluster} and marker == '{finding.get('marker', '')}'"
    )
    traces = page.get_traces("evidence")
    for trace, group in zip(traces, ("high", "low"), strict=False):
        curve = curves[curves.group == group]
        np.testing.assert_allclose([trace["x"][1:], trace["y"][1:]], [curve.time, curve.survival], rtol=1e-4)
    assert "hazard is" in page.get_text("#finding-list td")
    score = ball.read_table("prediction_scores").iloc[0]
    concordance = re.search(r"Concordance ([\d.]+) in 54 held-out", page.get_text("#prediction-summary"))[1]
    assert float(concordance) == pytest.approx(score.value, abs=ROUNDING_TOLERANCE)
    page.click_element("#comparison-tabs button >> nth=1")
    days = ball.read_table("design_samples", "comparison == 'days'").set_index("sample").value
    evidence = page.download_table("evidence")
    assert (
        evidence.outcome.tolist() == days[evidence["sample"]].tolist() == page.get_traces("evidence")[0]["x"]
    )
    assert "25th percentile of days" in page.get_text("#finding-list td")
    assert page.errors == []


def test_two_markers_have_the_samples_gates_and_pregates_and_its_cells_lie_within_them(page, krieg):
    nodes = krieg.read_table("gate_tree")
    counts = krieg.read_table("gate_counts", "sample == 'HD6' and kind == 'leaf'")
    leaf = counts.nlargest(1, "cells").iloc[0]
    root = nodes.iloc[0]
    leaf_node = nodes.node[nodes.leaf == leaf.leaf].item()
    is_positive_side = leaf_node >= nodes.node[nodes.parent == 0].max()
    second_marker = "CD45" if root.marker != "CD45" else "CD3"
    page.follow_link(f"at=cells&population=cytometree:{leaf.leaf:g}&across={root.marker}&up={second_marker}")
    page.select_option("#sample", label="HD6")
    assert f"{leaf.cells:,g} cells" in page.get_text("#pair-title")

    layout = page.evaluate("document.getElementById('pair-axes').layout")
    threshold = krieg.read_table("gate_thresholds", "sample == 'HD6' and node == 0").threshold.item()
    lines = [
        (shape["name"], shape["y0" if shape.get("xref") == "paper" else "x0"]) for shape in layout["shapes"]
    ]
    assert ("gate", pytest.approx(threshold, abs=1e-3)) in lines
    assert ("pregate", pytest.approx(np.arcsinh(2 / 5), abs=1e-4)) in lines
    low, high = layout["xaxis"]["range"]
    pixels = page.get_pixels("#pair-cells").astype(int)
    is_population_pixel = pixels[..., 2] - pixels[..., 0] > 40  # the population is blue, and the others grey
    _, columns = np.nonzero(is_population_pixel)
    values = low + (high - low) * columns / pixels.shape[1]
    assert len(values) > 1000
    assert ((values - threshold) * (1 if is_positive_side else -1)).min() > -0.01 * (high - low)
    removed_count = krieg.read_table("pregates", "sample == 'HD6' and gate == 'cd45'").removed.item()
    removed_percentage = float(re.search(r"cd45\s*removes ([\d.]+)%", page.get_text("#strategy"))[1])
    assert removed_percentage == pytest.approx(100 * removed_count / 12_365, rel=0.05)


def test_clusters_have_distinct_colours_and_can_be_searched_under_pinned_marker_names(page, krieg):
    clusters = krieg.read_table("clusters", "main_depth")
    page.follow_link(f"at=clusters&depth={clusters.cv_score.iloc[0]}")
    colours = page.evaluate(
        "[...document.querySelectorAll('#hierarchy .row rect[rx=\"8\"]')].map((node) => node.getAttribute('fill'))"
    )
    assert len(colours) == len(set(colours)) == len(clusters) == CLUSTER_COUNT
    assert len(page.get_texts("#map-labels .id")) == 1
    page.scroll_into_view("#heatmap")
    initial_extent = page.get_vertical_extent("#heatmap .pinned")
    page.evaluate("document.getElementById('heatmap').scrollTop = 300")
    assert page.evaluate("document.getElementById('heatmap').scrollTop") == 300
    assert page.get_vertical_extent("#heatmap .pinned") == initial_extent
    page.fill_input("#search", "cd3")
    expected = clusters[clusters.name.str.contains(r"CD3(?![\dA-Za-z])")]
    assert 0 < len(expected) < clusters.name.str.contains("CD3").sum()
    assert sorted(page.download_table("heatmap").cluster) == sorted(expected.cluster)
    hierarchy = page.download_table("hierarchy")
    assert dict(zip(hierarchy.cluster, hierarchy.cells, strict=True)) == dict(
        zip(expected.cluster, expected.cells, strict=True)
    )


def test_the_scroll_position_survives_a_depth_change_and_a_link_restores_it(page, krieg):
    page.click_element("nav a[href='#samples']")
    initial_extent = page.get_vertical_extent("#composition")
    page.fill_input("#depth", "5")
    assert page.get_vertical_extent("#composition") == pytest.approx(initial_extent, abs=1)
    page.click_element("#link")
    link = page.tab.input_value("#link-text")
    selected_title = page.get_text("#share-title")
    page.fill_input("#depth", "30")
    page.click_element("nav a[href='#quality']")
    assert 0 < page.get_vertical_extent("#quality")[0] < 100
    page.open_url(link)
    assert page.get_text("#depth-value").endswith("· 5 clusters")
    assert page.get_text("#share-title") == selected_title
    assert page.get_vertical_extent("#composition") == pytest.approx(initial_extent, abs=2)
    assert page.get_texts("#share .xtick") == ["NR", "R", "HD"]
    flag_trace = page.get_traces("cells-kept")[-1]
    assert [text.split("<br>")[0] for text in flag_trace["hovertext"]] == krieg.read_table(
        "sample_quality", "flagged == 'yes'"
    )["sample"].tolist()


def test_every_chart_is_saved_as_svg_with_its_text_and_as_png(page, krieg):
    page.follow_link(
        f"at=findings&comparison=0&depth={krieg.read_table('clusters', 'main_depth').cv_score.iloc[0]}"
    )
    texts_by_file = {}
    for name in page.evaluate(
        "[...document.querySelectorAll('[data-save$=svg]')].map((node) => node.dataset.save)"
    ):
        svg = ElementTree.parse(page.download_file(name))
        texts_by_file[name] = {"".join(element.itertext()) for element in svg.iterfind(".//{*}text")}
        assert len(texts_by_file[name]) > 3, name
    assert {
        "CD14",
        "HLA-DR",
        *krieg.read_table("clusters", "main_depth").cluster.astype(str),
    } <= texts_by_file["heatmap.svg"]
    assert set(krieg.read_table("events")["sample"]) <= texts_by_file["composition.svg"]
    for name in ("map", "share"):
        image = Image.open(page.download_file(f"{name}.png")).convert("RGB")
        assert image.width == 3 * int(
            ElementTree.parse(page.download_file(f"{name}.svg")).getroot().get("width")
        )
        assert (np.ptp(np.asarray(image), axis=2) > 60).mean() > 0.003  # in colour


@pytest.mark.parametrize("width", [390, 830])
def test_a_narrow_screen_does_not_scroll_horizontally_or_overlap_elements(page, width):
    page.resize_viewport(width)
    scroll_width = page.evaluate("document.documentElement.scrollWidth")
    overlapping_elements = page.evaluate(FIND_OVERLAPS_SCRIPT)
    page.resize_viewport(1366)
    assert scroll_width <= width
    assert overlapping_elements == []


@pytest.fixture(scope="module")
def count_curated_cells(krieg, tmp_path_factory):
    """Return a function that reruns a copy of `krieg` with a curation table, and gives the curated counts."""

    @cache
    def count_cells(curation_text):
        """Rerun a copy of the study with `curation_text`; return cell counts by sample and cluster name."""
        study = Study(tmp_path_factory.mktemp("curated"), krieg.config)
        shutil.copytree(krieg.directory, study.directory, dirs_exist_ok=True)
        (study.directory / "curation.tsv").write_text(curation_text)
        study.run_until("count", curation="curation.tsv")
        return (
            study.read_table("counts", "cv_score == 'curated'").set_index(["sample", "name"]).cells.to_dict()
        )

    return count_cells


def test_names_and_merges_show_at_once_survive_a_reload_and_rerun_to_the_same_counts(
    page, krieg, count_curated_cells
):
    clusters = krieg.read_table("clusters").sort_values("cells", ascending=False)
    main_clusters = clusters[clusters.main_depth].set_index("cluster")
    coarse_cluster = clusters[~clusters.cluster.isin(main_clusters.index)].iloc[0]
    # The curated depth has no row for a cluster inside a named one, so the targets lie outside `coarse_cluster`.
    is_nested = main_clusters.leaves.str.split().map(set(coarse_cluster.leaves.split()).issuperset)
    nested_id = main_clusters.index[is_nested][0]
    merged_id, undone_id = main_clusters.index[~is_nested][:2]
    page.follow_link(f"at=clusters&depth={coarse_cluster.cv_score}&cluster={coarse_cluster.cluster}")
    page.rename_cluster("=1+1")
    page.follow_link(f"at=clusters&depth={main_clusters.cv_score.iloc[0]}&cluster={nested_id}")
    page.rename_cluster("Mono  <b>")
    assert page.get_text("#profile-title .name") == "Mono <b>"
    for target_id in (merged_id, undone_id):
        page.click_element("#merge")
        page.click_element(f"#hierarchy .row[data-cluster='{target_id}']")
    page.click_element("#undo")
    page.reload_report()
    page.click_element("#depth-buttons button:text-is('curated')")
    assert "Not saved" in page.get_text("#curation-status")
    composition = page.download_table("composition")
    assert (
        composition.query("name == 'Mono <b>'").cells.sum()
        == main_clusters.cells[[nested_id, merged_id]].sum()
    )
    assert (
        composition.query("name == '=1+1'").cells.sum()
        == coarse_cluster.cells - main_clusters.cells[nested_id]
    )

    curation_text = page.download_file("#save-curation").read_text()
    assert "\t'=1+1\t" in curation_text
    assert count_curated_cells(curation_text) == composition.set_index(["sample", "name"]).cells.to_dict()
    page.click_element("#discard")
    assert page.get_text("#depth-value").endswith(f"· {len(main_clusters)} clusters")
