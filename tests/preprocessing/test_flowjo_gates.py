import numpy as np
import pytest
from flowkit import transforms
from matplotlib.patches import Ellipse

from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.io.file_parts import FilePart
from halx.preprocessing.gates.gate_file import read_gate_file
from halx.preprocessing.gates.membership import SampleGates
from halx.preprocessing.gates.names import build_names, find_gate
from halx.preprocessing.gates.scales import build_biex_table
from halx.preprocessing.gates.shared_compensation import adopt_gate_matrices
from halx.preprocessing.gates.store import read_gates
from halx.preprocessing.gates.verification import parse_gates
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.fcs_files import format_spillover_keyword
from tests.gate_files import (
    BIEX,
    LINEAR,
    apply_gates,
    format_boolean_node,
    format_dimension,
    format_polygon,
    format_population,
    format_range,
    format_sample,
    format_spillover,
    format_vertices,
    write_columns,
    write_workspace,
)
from tests.support.flowjo_counts import WORKSPACE_DATASETS, compare_gate_counts

VALUES = np.array([100.0, 300, 500, 700])
HIGH = format_population("High", format_range("X", 400))
TRIANGLE = [(0, 0), (900, 0), (900, 900)]


@pytest.fixture
def gate(tmp_path):
    """Apply one sample's `populations` to `columns`; by default, to VALUES as X and their reverse as Y."""

    def apply_populations(populations, scales=None, columns=None, keywords=None, extra=""):
        """Write an FCS file of `columns` and a workspace of `populations`, and apply its gates."""
        file = write_columns(tmp_path / "a.fcs", columns or {"X": VALUES, "Y": VALUES[::-1]}, keywords)
        sample = format_sample(populations, {"X": LINEAR, "Y": LINEAR} | (scales or {}), extra=extra)
        return apply_gates(write_workspace(tmp_path, sample), file)

    return apply_populations


@pytest.mark.parametrize("cohort", WORKSPACE_DATASETS)
def test_real_workspaces_give_flowjos_stored_counts(data, cohort):
    counts = compare_gate_counts(data / cohort)
    assert len(counts) >= 15
    assert {key: pair for key, pair in counts.items() if abs(pair[0] - pair[1]) > 3} == {}


@pytest.mark.parametrize("parameters", [(262144, 0, -10, 4.42), (4e6, 1, -1000, 5.6), (1e4, 0.5, -1, 4)])
def test_the_biex_table_equals_flowkits(parameters):
    top, negative, width, positive = parameters
    expected = transforms.WSPBiexTransform(negative, width, positive, top).inverse(np.arange(4097.0))
    assert build_biex_table(*parameters) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("scales", [{"Time": 'linear t:minRange="0" t:maxRange="8" gain="0.01"'}, {}])
def test_a_time_gate_is_in_seconds(gate, scales):
    population = format_population("Stable", format_range("Time", 2, 6))
    assert gate(population, scales, {"Time": VALUES}, {"$TIMESTEP": 0.01}) == {"Stable": [1, 2]}


def test_stored_values_are_gated_whatever_the_amplifier_gain(gate):
    assert gate(HIGH, keywords={"$P1G": 4}) == {"High": [2, 3]}


def test_raw_and_compensated_axes_of_one_channel_differ(gate):
    matrix = format_spillover("XY", "XY", [[1, 0.5], [0, 1]])
    populations = "".join(format_population(name, format_range(name, 200)) for name in ("Y", "Comp-Y"))
    assert gate(populations, extra=matrix) == {"Y": [0, 1, 2], "Comp-Y": [0, 1]}


@pytest.mark.parametrize(
    "scale", [LINEAR, 'log t:offset="1" t:decades="3.0103"', BIEX.replace("262144", "1024")]
)
@pytest.mark.parametrize("attributes", ["", 'gateResolution="256"'])
def test_events_beyond_an_axis_are_in_the_gates_that_reach_its_end(gate, scale, attributes):
    columns = {"X": [-9000, 50, 600, 9000], "Y": [300] * 4}
    populations = (
        format_population("Top", format_range("X", 400, 1024))
        + format_population("Short", format_range("X", 400, 900))
        + format_population("Bottom", format_range("X", -200, 400))
        + format_population(
            "Polygon", format_polygon("XY", [(400, 0), (1024, 0), (1024, 900), (400, 900)], attributes)
        )
    )
    assert gate(populations, {"X": scale}, columns) == {
        "Top": [2, 3],
        "Short": [2],
        "Bottom": [0, 1],
        "Polygon": [2, 3],
    }


def test_small_numbers_stay_distinct_on_a_wide_linear_axis(gate):
    population = format_population("Sample 2", format_range("X", 1.5, 2.5))
    assert gate(population, {"X": LINEAR.replace("1024", "16777216")}, {"X": [0, 1, 2, 3]}) == {
        "Sample 2": [2]
    }


def test_a_rotated_ellipse_is_in_the_display_units_of_its_compensated_axes(gate):
    points = np.random.default_rng(0).uniform(0, 256, (500, 2))
    # Semi-axes of 100 and 60, so the foci are 80 from the centre, along the direction (0.8, 0.6).
    foci = format_vertices([(64, 80), (192, 176)])
    edge = format_vertices([(48, 68), (208, 188), (92, 176), (164, 80)])
    dimensions = format_dimension("Comp-X") + format_dimension("Y")
    ellipse = f"<g:EllipsoidGate>{dimensions}<g:foci>{foci}</g:foci><g:edge>{edge}</g:edge></g:EllipsoidGate>"
    columns = {"X": 10 ** (points[:, 0] / 64), "Y": 4 * points[:, 1]}
    scales = {"Comp-X": 'log t:offset="1" t:decades="4"'}
    matrix = format_spillover("XY", "XY", np.eye(2))
    patch = Ellipse((128, 128), 200, 120, angle=np.degrees(np.arctan2(0.6, 0.8)))
    radii = np.hypot(*patch.get_patch_transform().inverted().transform(points).T)
    members = gate(format_population("Cells", ellipse), scales, columns, extra=matrix)["Cells"]
    assert members == np.flatnonzero(radii <= 1).tolist()


def test_a_slash_may_be_in_the_name_of_a_parent_and_of_a_boolean_operand(gate):
    children = (
        format_population("CD4/CD8", format_range("X", 400))
        + format_population("Low", format_range("X", 600, attributes='eventsInside="0"'))
        + format_boolean_node("NotNode", "Not", "Live/Dead/CD4/CD8")
        + format_boolean_node("AndNode", "And", "Live/Dead/CD4/CD8", "Live/Dead/Low")
        + format_boolean_node("OrNode", "Or", "Live/Dead/Not", "Live/Dead/And")
    )
    expected = {
        "Live/Dead": [1, 2, 3],
        "CD4/CD8": [2, 3],
        "Low": [1, 2],
        "Not": [1],
        "And": [2],
        "Or": [1, 2],
    }
    assert gate(format_population("Live/Dead", format_range("X", 200), children)) == expected


def test_every_gate_has_a_distinct_name_that_finds_it():
    paths = [("A",), ("A", "B"), ("A/B",), ("B",), ("A/B", "C"), ("A", "B", "C"), ("Live/Dead",)]
    names = build_names(paths)
    assert [find_gate(names[path], names) for path in paths] == paths
    with pytest.raises(HalxError, match='no gate "Dead"'):
        find_gate("Dead", names)


@pytest.mark.parametrize(
    ("shape", "scales", "reason"),
    [
        (format_range("Ratio", 1), {}, 'derived parameter "Ratio"'),
        (format_range("Z", 1), {}, '"Z", which the file lacks'),
        (format_range("Comp-Y", 1), {}, '"Comp-Y", which the file lacks'),
        (format_range("Y", "high"), {}, '"high"'),
        (format_range("Y", 1, attributes='magnetic="1"'), {}, "magnetic"),
        (format_range("Y", 1, attributes='feather="3"'), {}, "feather"),
        (format_range("Y", 1).replace("RectangleGate", "CurlyQuad"), {}, "CurlyQuad"),
        (format_range("Y", 1), {"Y": LINEAR.replace('gain="1"', 'gain="2"')}, "no stored count"),
        (format_polygon("XY", TRIANGLE), {"Y": "miltenyi"}, "miltenyi"),
        (format_polygon("XY", TRIANGLE), {"Y": BIEX.replace("-10", "0")}, "width=0"),
        (format_polygon("XY", TRIANGLE[:2]), {}, "3 vertices"),
    ],
)
def test_an_unsupported_gate_and_its_dependants_alone_are_unresolved(gate, shape, scales, reason):
    child = format_population("Child", format_range("X", 1))
    populations = HIGH + format_population("Odd", shape, child) + format_boolean_node("NotNode", "Not", "Odd")
    gates = gate(
        populations, scales, extra='<DerivedParameters><DerivedParameter name="Ratio"/></DerivedParameters>'
    )
    assert gates["High"] == [2, 3]
    assert reason in gates["Odd"]
    assert gates["Child"] == gates["Not"] == f'depends on "Odd", which {gates["Odd"]}'


def test_nan_in_one_channel_leaves_the_other_channels_gates(gate):
    gates = gate(
        HIGH + format_population("Odd", format_range("Y", 1)), columns={"X": VALUES, "Y": [1, np.nan, 1, 1]}
    )
    assert gates["High"] == [2, 3]
    assert "NaN" in gates["Odd"]


def test_a_count_that_contradicts_flowjos_is_unresolved_and_stops_a_pregate(tmp_path, caplog):
    files = {"a": write_columns(tmp_path / "a.fcs", {"X": np.arange(1000.0)})}
    child = format_population("Child", format_range("X", 900), count=100)
    populations = format_population("Close", format_range("X", 400), count=603)
    populations += format_population("Wrong", format_range("X", 400), child, count=640)
    source = write_workspace(tmp_path, format_sample(populations, {"X": LINEAR}))
    parse_gates(source, files, tmp_path / "gates.json", ["Close"])
    assert '"Wrong" is unresolved in a: it has 600 events here and 640 in FlowJo' in caplog.text
    gate_file = read_gates(tmp_path / "gates.json")
    assert [gate.name for gate in gate_file.list_unresolved(gate_file.paths)] == ["Wrong", "Child"]
    with pytest.raises(HalxError, match=r'pregates: "Child" .* 600 events here and 640 in FlowJo'):
        parse_gates(source, files, tmp_path / "other.json", ["Child"])


def test_a_concatenated_file_is_checked_whole_and_counted_by_part(tmp_path):
    file = write_columns(tmp_path / "a.fcs", {"X": np.arange(1000.0), "SampleID": np.arange(1000) % 2})
    files = {str(number): FilePart(file, "SampleID", number, number) for number in (0, 1)}
    source = write_workspace(
        tmp_path, format_sample(format_population("High", format_range("X", 400), count=600))
    )
    parse_gates(source, files, tmp_path / "gates.json", ["High"])
    assert (
        SampleGates(read_gates(tmp_path / "gates.json"), "1", files["1"]).compute_members("High").sum() == 300
    )


@pytest.mark.parametrize("names", [("plate1/A01.fcs", "plate2/A01.fcs"), ("a.fcs", "b.fcs")])
def test_files_that_share_a_name_or_a_fil_keyword_have_only_their_own_gates(tmp_path, names):
    keywords = {"$FIL": "A01.fcs"}
    files = [write_columns(tmp_path / name, {"X": VALUES}, keywords) for name in names]
    samples = [
        format_sample(
            format_population("High", format_range("X", lower)), uri=name, keywords=keywords, name="A01.fcs"
        )
        for name, lower in zip(names, (400, 600), strict=True)
    ]
    source = write_workspace(tmp_path, *samples)
    assert [apply_gates(source, file, files) for file in files] == [{"High": [2, 3]}, {"High": [3]}]
    with pytest.raises(HalxError, match='no sample for "second"'):
        read_gate_file(write_workspace(tmp_path, samples[0]), {"first": files[0], "second": files[1]})


@pytest.mark.parametrize("keywords", [{"$TOT": 5}, {"$BTIM": "11:00:00"}])
def test_another_acquisition_with_the_same_name_is_unmatched(tmp_path, keywords):
    file = write_columns(tmp_path / "a.fcs", {"X": VALUES}, {"$BTIM": "10:00:00"})
    with pytest.raises(HalxError, match=r'no sample for "a".*and the file has'):
        read_gate_file(write_workspace(tmp_path, format_sample(HIGH, keywords=keywords)), {"a": file})


def test_a_renamed_file_is_told_from_others_with_its_fil_keyword_by_its_start_time(tmp_path):
    acquisitions = [{"$FIL": "Tube.fcs", "$BTIM": time} for time in ("10:00:00", "10:05:00")]
    file = write_columns(tmp_path / "renamed.fcs", {"X": VALUES}, acquisitions[1])
    samples = [
        format_sample(gates, keywords=keywords)
        for gates, keywords in zip(("", HIGH), acquisitions, strict=True)
    ]
    assert apply_gates(write_workspace(tmp_path, *samples), file) == {"High": [2, 3]}


def write_compensated_cohort(directory, spectra_by_sample):
    """Return the files and their gates, and the true signal of the dyes X and Y. Each file's own matrix is wrong."""
    signal = np.random.default_rng(0).uniform(0, 1000, (50, 2))
    keywords = {"SPILL": format_spillover_keyword("XY", [[1, 0.1], [0, 1]])}
    files, samples = {}, []
    for name, spectra in spectra_by_sample.items():
        detectors = "XYZ"[: len(spectra[0])]
        columns = dict(zip(detectors, (signal @ spectra).T, strict=True))
        files[name] = write_columns(directory / f"{name}.fcs", columns, keywords)
        population = format_population("High", format_range("Comp-Y", 400))
        samples.append(
            format_sample(population, uri=f"{name}.fcs", extra=format_spillover("XY", detectors, spectra))
        )
    return files, read_gate_file(write_workspace(directory, *samples), files), signal


@pytest.mark.parametrize("compensation", ["file", "none", None])
@pytest.mark.parametrize(
    "second_spectra", [[[1, 0.3], [0, 1]], [[1, 0.4], [0.2, 1]], [[1, 0.3, 0.2], [0.1, 1, 0.6]]]
)
def test_every_analysis_is_compensated_as_the_gates_are(tmp_path, compensation, second_spectra):
    files, gate_file, signal = write_compensated_cohort(
        tmp_path, {"a": [[1, 0.3], [0, 1]], "b": second_spectra}
    )
    preparation = adopt_gate_matrices(
        Preparation((Marker("X"), Marker("Y")), compensation), gate_file, files, None
    )
    for file in files.values():
        assert SampleCells(file, preparation).read_untransformed() == pytest.approx(signal, abs=0.01)


def test_a_model_never_compensates_new_files_with_a_matrix_that_it_was_not_trained_with(tmp_path):
    files, gate_file, _ = write_compensated_cohort(
        tmp_path, {"a": [[1, 0.3], [0, 1]], "b": [[1, 0.4], [0, 1]]}
    )
    stored = adopt_gate_matrices(Preparation((Marker("X"),), "file"), gate_file, files, None).to_dict()
    with pytest.raises(HalxError, match="matrices of the lab's gates"):
        SampleCells(files["a"], Preparation.from_dict(stored))


def test_a_configured_matrix_that_differs_from_the_gates_is_refused_with_both_named(tmp_path):
    files, gate_file, _ = write_compensated_cohort(tmp_path, {"a": [[1, 0.3], [0, 1]]})
    (tmp_path / "matrix.csv").write_text("X,Y\n1,0.2\n0,1\n")
    preparation = Preparation.from_config([Marker("X")], {"compensation": str(tmp_path / "matrix.csv")})
    with pytest.raises(HalxError, match=r'"Edited".*matrix\.csv.*X into Y: 0\.3 and 0\.2'):
        adopt_gate_matrices(preparation, gate_file, files, "matrix.csv")
