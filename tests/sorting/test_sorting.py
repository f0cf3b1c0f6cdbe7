"""Sorting gates, with FlowKit's reading of their file as the truth."""

import flowkit
import numpy as np
import pytest

from halx.cohort.panel import Marker
from halx.cohort.sorting_requests import parse_sorting_requests
from halx.cohort.spillover import Spillover
from halx.errors import HalxError
from halx.io.archive import write_archive
from halx.io.tables import read_result
from halx.populations.model import Population, Populations
from halx.populations.source_files import SourceFiles
from halx.populations.store import write_labels, write_leaf_counts, write_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.preparation import Preparation
from halx.sorting.polygon import is_inside_polygon
from halx.sorting.search import find_sorting_gates
from tests.fcs_files import write_fcs

EVENT_COUNT = 6000
POPULATION_NAME = '=T <&> "γδ"/x'
SPILLOVER = Spillover(("FL1-A", "FL2-A"), ((1, 0.3), (0.1, 1)))
PANEL = (
    Marker("A", "FL1-A", cofactor=150),
    Marker("B", "FL2-A", transform="logicle"),
    Marker("C", "FL3-A", cofactor=5),
    Marker("D", "FL4-A", transform="none"),
)


def test_a_diagonal_boundary_takes_one_gate_on_the_right_markers_and_holds_for_new_cells():
    cells = np.random.default_rng(0).uniform(0, 4, (20_000, 6)).astype(np.float32)
    is_target = (cells[:, 1] + cells[:, 4] > 5) & (cells[:, 1] < 3.5)
    [step] = find_sorting_gates(cells[:10_000], is_target[:10_000], 1.0, 4)
    is_inside = is_inside_polygon(step.vertices, cells[10_000:, step.x], cells[10_000:, step.y])
    assert (step.x, step.y) == (1, 4)
    assert np.mean(is_inside != is_target[10_000:]) < 0.01


def test_a_gate_tightens_when_contaminants_have_a_high_weight():
    is_target = np.arange(20_000) % 2 == 0
    cells = np.random.default_rng(0).normal(2 * is_target[:, None] * [1, 0], 1).astype(np.float32)
    [unweighted_step] = find_sorting_gates(cells, is_target, 1.0, 1)
    [weighted_step] = find_sorting_gates(cells, is_target, 30.0, 1)
    assert is_inside_polygon(unweighted_step.vertices, *cells[is_target].T).mean() > 0.8
    assert is_inside_polygon(weighted_step.vertices, *cells[is_target].T).mean() < 0.6


@pytest.fixture
def run_sorting(tmp_path, script):
    """A function that runs the sorting job on one file, and returns that file and each event's leaf.

    The target population is bright in all four markers. Every tenth event is pre-gated.
    """
    rng = np.random.default_rng(0)
    is_bright = rng.random((EVENT_COUNT, 4)) < 0.6
    values = rng.normal(3 * is_bright, 0.6)
    values[:, :3] = np.sinh(values[:, :3]) * [150, 150, 5]
    values[:, :2] = values[:, :2] @ SPILLOVER.matrix
    file = write_fcs(tmp_path / "a.fcs", values, None, keywords={"SPILL": "2,FL1-A,FL2-A,1,0.3,0.1,1"})
    leaves = np.where(np.arange(EVENT_COUNT) % 10, is_bright.all(axis=1), -1).astype(np.int16)
    write_labels(tmp_path / "labels", "a", {"leaf": leaves})
    write_leaf_counts(tmp_path / "labels", tmp_path / "counts")
    write_populations(
        tmp_path / "populations",
        Populations.from_single_depth(3, [Population(1, POPULATION_NAME, (1,)), Population(2, "none", (2,))]),
    )
    write_archive(
        tmp_path / "ingest", {"samples": [{"name": "a", "events": EVENT_COUNT, "kept": EVENT_COUNT}]}, {}
    )

    def run_job(compensation, request=POPULATION_NAME):
        """Run the sorting script for `request` with `compensation`; return the file and the leaf labels."""
        cells = CellFiles({"a": file}, Preparation(PANEL, compensation), ingested=(tmp_path / "ingest",))
        sources = [SourceFiles("manual", tmp_path / "labels", tmp_path / "populations", tmp_path / "counts")]
        outputs = (tmp_path / name for name in ("sorting", "sorting.tsv", "sorting_counts.tsv"))
        script("sorting_gates", "write_sorting_gates")(
            cells, parse_sorting_requests([request], "ABCD", ()), sources, 0, True, *outputs
        )
        return file, leaves

    return run_job


@pytest.mark.parametrize("compensation", ["file", SPILLOVER, "none"])
def test_flowkit_gets_the_counted_cells_from_the_raw_file(run_sorting, tmp_path, compensation):
    file, leaves = run_sorting(compensation)
    steps = read_result(tmp_path / "sorting.tsv")
    [counts] = read_result(tmp_path / "sorting_counts.tsv").itertuples()
    flowkit_result = flowkit.parse_gating_xml(str(tmp_path / "sorting/T_x.xml")).gate_sample(
        flowkit.Sample(str(file))
    )
    is_inside = flowkit_result.get_gate_membership(steps.gate.iloc[-1])
    target_count = np.sum(leaves[is_inside] == 1)
    cell_count = np.sum(leaves[is_inside] >= 0)
    assert (counts.events, counts.cells) == (is_inside.sum(), cell_count)
    assert (counts.found, counts.wanted) == (target_count, np.sum(leaves == 1))
    assert set(steps.population) == {POPULATION_NAME}
    assert {*steps.x, *steps.y} == {*"ABCD"}
    last_step = steps.iloc[-1]
    assert last_step.f1 > 0.9
    assert last_step.cells == pytest.approx(counts.wanted / 2, rel=0.15)
    expected = target_count / cell_count, target_count / counts.wanted, target_count / is_inside.sum()
    assert last_step[["purity", "yield", "purity_without_pregates"]].tolist() == pytest.approx(
        expected, abs=0.04
    )
    vertices = read_result(tmp_path / "sorting/T_x.tsv")
    marker_c_values = np.append(vertices.x_value[vertices.x == "C"], vertices.y_value[vertices.y == "C"])
    assert 4 < marker_c_values.min() < 25  # between 0 and 50, on the untransformed scale


@pytest.mark.parametrize(
    ("sorting_request", "message"),
    [
        ("none", '"none" has 0 cells'),
        ("nome", 'sorting: there is no population "nome".*none'),
        ({"of": "x", "markers": ["A"]}, "two markers"),
        ({"of": "x", "markers": ["A", "Z"]}, "sorting: .*Z"),
    ],
)
def test_an_invalid_sorting_request_is_rejected(run_sorting, sorting_request, message):
    with pytest.raises(HalxError, match=message):
        run_sorting("none", sorting_request)
