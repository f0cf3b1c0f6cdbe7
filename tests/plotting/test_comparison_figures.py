"""A comparison's figures display the numbers in its tables, and only the samples that its tests used."""

import numpy as np
import pandas as pd
import pytest

from halx.io.archive import read_archive, write_archive
from halx.io.tables import read_result
from halx.plotting.colours import CASE_COLOUR, CONTROL_COLOUR
from halx.plotting.figures.comparison_data import ComparisonTables, assign_column_colours
from halx.plotting.figures.effects import plot_sample_boxes, plot_sample_scatter
from halx.plotting.figures.outcomes import plot_roc, plot_survival
from halx.plotting.text import TextLabels
from tests.plotting.artists import list_texts, list_x_tick_labels

TEST_COLUMNS = {
    "stratum": "all",
    "method": "cell_types",
    "cluster": 1,
    "marker": "",
    "name": "T cell/Treg",
    "q_value": 0.0123,
    "finding": 2.0,
    "within": np.nan,
}
GROUP_COLOURS = {"none": CONTROL_COLOUR, "drug": CASE_COLOUR}


def build_points(**columns):
    """Return one panel's samples with these `columns`, as `build_sample_values` would."""
    return pd.DataFrame({"batch": "", "visit": "", "panel": 1} | TEST_COLUMNS | columns)


@pytest.mark.parametrize(
    ("design", "expected_rows"), [("unpaired", [1, 2, 3, 4, 5]), ("paired", [2, 3, 4, 5])]
)
def test_drivers_and_box_plots_have_only_the_tested_samples(
    make_synthetic_run, script, design, expected_rows
):
    """The first sample has too few of the cluster's cells, and the last two are not in the comparison."""
    run = make_synthetic_run(suffix=" $a$/..")
    metadata, arrays = read_archive(run.source_files.profiles)
    arrays["counts"] = arrays["counts"] * (np.arange(8) > 0)[:, None]
    write_archive(run.source_files.profiles, metadata, arrays)
    run.tables["design"]["design"] = design
    run.tables["design_samples"] = run.tables["design_samples"].assign(subject=list("aabbccdd"))[:6]
    table_paths = {name: run.write_table(name) for name in ComparisonTables._fields}
    output_directory = run.directory / "figures/comparisons"
    write_figures = script("comparison_figures", "write_comparison_figures")
    write_figures([run.source_files], True, output_directory, **table_paths)

    [comparison_directory] = output_directory.iterdir()
    assert comparison_directory.name == "group_lupus_a_v_healthy_a"
    assert len(list(comparison_directory.iterdir())) == 5 * 3
    drivers = read_result(run.directory / "figures/drivers.tsv")
    assert drivers["sample"].tolist() == [run.samples[row] for row in expected_rows]
    assert drivers["mean"].tolist() == [row % 2 for row in expected_rows]
    abundance = read_result(comparison_directory / "abundance.tsv").query("panel == 1")
    assert abundance[["cluster", "measure", "q_value"]].values.tolist() == [[2, 30, 0.001]] * 6
    assert read_result(comparison_directory / "state.tsv").query("panel == 1").measure.tolist() == [0, 1] * 3


def test_a_change_has_its_visits_in_order_and_each_subjects_line():
    points = build_points(
        subject=list("aabb"),
        group=["drug", "drug", "none", "none"],
        visit=["post", "pre"] * 2,
        measure=[5.0, 1, 3, 2],
    )
    figure = plot_sample_boxes(points, ["pre", "post"], GROUP_COLOURS, "")
    [axes] = figure.axes
    assert list_x_tick_labels(axes) == ["pre", "post"] * 2
    assert axes.collections[-1].get_offsets().round().tolist() == [[3, 5], [2, 1], [1, 3], [0, 2]]
    np.testing.assert_array_equal(axes.lines[-1].get_ydata(), [np.nan, 1, 5, np.nan, 2, 3])
    assert {"Treg", "q = 0.012, finding 2"} <= set(list_texts(figure))


def test_a_box_stays_at_its_groups_tick_in_a_panel_that_lacks_the_other_group():
    both_groups = build_points(subject=["a", "b"], group=["none", "drug"], measure=[1.0, 2])
    cases_only = build_points(subject=list("bcdef"), group="drug", measure=[1.0, 2, 3, 4, 5], panel=2)
    axes = plot_sample_boxes(pd.concat([both_groups, cases_only]), [], GROUP_COLOURS, "").axes[1]
    [box] = axes.containers[0].boxes
    assert list_x_tick_labels(axes) == ["none", "drug"]
    assert set(box.get_ydata()) == {2, 4}
    assert sorted(set(box.get_xdata())) == pytest.approx([0.675, 1.325])


def test_a_scatter_plot_has_each_sample_at_its_value():
    points = build_points(subject=list("abc"), value=[0.0, 1, 2], measure=[1.0, 6, 5])
    [axes] = plot_sample_scatter(points, "age", "").axes
    assert axes.collections[-1].get_offsets().tolist() == [[0, 1], [1, 6], [2, 5]]
    assert axes.get_xlabel() == "age"


def test_a_level_has_one_colour_in_all_comparisons_of_its_column():
    design = pd.DataFrame(
        {"comparison": ["1", "2"], "column": "response", "control": "HD", "case": ["R", "NR"]}
    )
    design_samples = pd.DataFrame({"comparison": list("1122"), "group": ["HD", "R", "HD", "NR"]})
    colours = assign_column_colours(design, design_samples)["response"]
    assert list(colours) == ["HD", "R", "NR"]
    assert list(colours.values())[:2] == [CONTROL_COLOUR, CASE_COLOUR]


def test_survival_curves_step_at_events_and_mark_the_censored():
    """Each group has three subjects: events at times 2 and 10, and one censored at 4."""
    curve = {
        "time": [0, 2, 4, 10],
        "survival": [1, 2 / 3, 2 / 3, 0],
        "at_risk": [3, 3, 2, 1],
        "events": [0, 1, 0, 1],
    }
    curves = pd.concat(
        [pd.DataFrame(curve).assign(group=group) for group in ("low", "high")], ignore_index=True
    )
    [axes] = plot_survival(curves.assign(**TEST_COLUMNS), "days", "").axes
    assert axes.lines[0].get_drawstyle() == "steps-post"
    assert list(axes.lines[0].get_ydata()) == curve["survival"]
    assert axes.lines[-1].get_xydata().tolist() == [[4, 2 / 3]]
    risk_labels = axes.findobj(TextLabels)[0]
    expected_counts = [sum(end_time >= time for end_time in (2, 4, 10)) for time in risk_labels.points[:, 0]]
    assert risk_labels.texts == list(map(str, expected_counts))


def test_the_roc_has_its_vertical_steps_and_states_its_score():
    roc = pd.DataFrame({"false_positive_rate": [0, 0, 0.5, 1], "true_positive_rate": [0, 0.5, 1, 1]})
    scores = pd.DataFrame(
        [{"stratum": "all", "value": 0.875, "ci_low": 0.6, "ci_high": 0.97, "p_value": 0.02}]
    )
    figure = plot_roc(roc.assign(stratum="all"), scores, "")
    assert figure.axes[0].lines[1].get_xydata().tolist() == roc.values.tolist()
    assert "AUC 0.88 (0.60 to 0.97), p = 0.02" in list_texts(figure)
