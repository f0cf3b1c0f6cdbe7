import json

import numpy as np
import pytest

from halx.cohort.panel import Marker
from halx.preprocessing.gates.gate_file import read_gate_file
from halx.preprocessing.gates.shared_compensation import adopt_gate_matrices
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.gate_files import apply_gates, format_range, write_columns, write_gating_ml

VALUES = np.array([-50.0, 0, 10, 1000, 100_000])
HIGH = format_range("X", 500, attributes='g:id="High"')


@pytest.fixture
def file(tmp_path):
    """An FCS file of five events with the channels X, Y and Time."""
    return write_columns(
        tmp_path / "a.fcs", {"X": VALUES, "Y": VALUES[::-1], "Time": range(5)}, {"$TIMESTEP": 0.1}
    )


def format_transformation(function, attributes=""):
    """Return the XML of the transformation "scale", with `function` and `attributes`."""
    return f'<t:transformation t:id="scale" {attributes}>{function}</t:transformation>'


def format_scaled_range(name, lower=None, upper=None):
    """Return the XML of the range gate `name` from `lower` to `upper` on X, transformed by "scale"."""
    return format_range("X", lower, upper, f'g:id="{name}"', 'g:transformation-ref="scale"')


def format_info(**fields):
    """Return the XML of a Cytobank annotation with `fields`."""
    body = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    return f"<d:custom_info><cytobank>{body}</cytobank></d:custom_info>"


def format_conjunction(identifier, references, info=""):
    """Return the XML of the Boolean gate `identifier`, the conjunction of `references`."""
    operands = "".join(f'<g:gateReference g:ref="{reference}"/>' for reference in references)
    return f'<g:BooleanGate g:id="{identifier}">{info}<g:and>{operands}</g:and></g:BooleanGate>'


def format_cytobank_range(identifier, gate_id, lower=None, upper=None, **fields):
    """Return the XML of the Cytobank range gate `identifier` on X, annotated with `gate_id` and `fields`."""
    info = format_info(name=f"gate {gate_id}", gate_id=gate_id, **fields)
    return format_range("X", lower, upper, f'g:id="{identifier}"', info=info)


def format_gate_set(name, *references):
    """Return the XML of the Cytobank gate set `name`, the conjunction of `references`."""
    return format_conjunction(f"set {name}", references, format_info(name=name, gate_set_id=name))


def test_the_compliance_gates_agree_event_for_event(data):
    directory = data / "gates" / "gating_ml"
    gates = apply_gates(directory / "gml_all_gates.xml", directory / "data1.fcs")
    assert len(gates) == 49
    for name, members in gates.items():
        assert members == np.flatnonzero(np.loadtxt(directory / "truth" / f"Results_{name}.txt")).tolist(), (
            name
        )


def test_a_transformations_bounds_clip_its_values(tmp_path, file):
    scale = format_transformation('<t:flin t:T="1000" t:A="0"/>', 't:boundMin="0" t:boundMax="0.9"')
    source = write_gating_ml(
        tmp_path, scale, format_scaled_range("All", 0, 0.95), format_scaled_range("None", 0.95)
    )
    assert apply_gates(source, file) == {"All": [0, 1, 2, 3, 4], "None": []}


def test_a_ratios_bounds_clip_its_values(tmp_path, file):
    channels = '<d:fcs-dimension d:name="X"/><d:fcs-dimension d:name="Y"/>'
    ratio = format_transformation(
        f'<t:fratio t:A="1" t:B="0" t:C="0">{channels}</t:fratio>', 't:boundMax="2"'
    )
    gate = format_range("X", 1.5, 3, 'g:id="Ratio"')
    gate = gate.replace('fcs-dimension d:name="X"', 'new-dimension d:transformation-ref="scale"')
    assert apply_gates(write_gating_ml(tmp_path, ratio, gate), file) == {"Ratio": [3]}


def test_values_without_a_logarithm_are_below_every_threshold(tmp_path, file):
    scale = format_transformation('<t:flog t:T="1" t:M="1"/>')
    source = write_gating_ml(
        tmp_path, scale, format_scaled_range("Low", upper=3), format_scaled_range("High", 3)
    )
    assert apply_gates(source, file) == {"Low": [0, 1, 2], "High": [3, 4]}


@pytest.mark.parametrize("is_inverted", [False, True])
def test_a_matrix_compensates_gates_and_markers_alike_whether_or_not_it_is_inverted(tmp_path, is_inverted):
    signal = np.random.default_rng(0).uniform(0, 1000, (50, 2))
    spillover = np.array([[1, 0.4], [0.1, 1]])
    file = write_columns(tmp_path / "a.fcs", dict(zip("XY", (signal @ spillover).T, strict=True)))
    rows = "".join(
        f'<t:spectrum><t:coefficient t:value="{left}"/><t:coefficient t:value="{right}"/></t:spectrum>'
        for left, right in (np.linalg.inv(spillover) if is_inverted else spillover)
    )
    matrix = (
        f'<t:spectrumMatrix t:id="spill" t:matrix-inverted-already="{str(is_inverted).lower()}">'
        '<t:fluorochromes><d:fcs-dimension d:name="FITC"/><d:fcs-dimension d:name="PE"/></t:fluorochromes>'
        f'<t:detectors><d:fcs-dimension d:name="X"/><d:fcs-dimension d:name="Y"/></t:detectors>'
        f"{rows}</t:spectrumMatrix>"
    )
    source = write_gating_ml(
        tmp_path, matrix, format_range("PE", 500, None, 'g:id="High"', 'g:compensation-ref="spill"')
    )
    assert apply_gates(source, file) == {"High": np.flatnonzero(signal[:, 1] >= 500).tolist()}
    preparation = Preparation((Marker("X"), Marker("Y")), "none")
    preparation = adopt_gate_matrices(preparation, read_gate_file(source, {"a": file}), {"a": file}, None)
    assert SampleCells(file, preparation).read_untransformed() == pytest.approx(signal, abs=0.01)


@pytest.mark.parametrize(
    ("element", "reason"),
    [
        (format_scaled_range("Odd", 1), "defined 0 times"),
        (format_transformation("<t:spline/>") + format_scaled_range("Odd", 1), "spline"),
        (
            format_transformation('<t:logicle t:T="9" t:W="3" t:M="4" t:A="0"/>')
            + format_scaled_range("Odd", 1),
            "W=3",
        ),
        (format_range("X", 1, attributes='g:id="Odd" inverted="true"'), "inverted"),
        (format_range("X", 1, attributes='g:id="Odd"', info="<g:hole/>"), "<hole>"),
        (format_range("X", 1, attributes='g:id="Odd" g:parent_id="Missing"'), "Missing"),
        (format_range("X", 1, None, 'g:id="Odd"', 'g:compensation-ref="spill"'), "spill"),
        (format_range("Time", 1, attributes='g:id="Odd"'), "seconds"),
        (2 * format_range("X", 1, attributes='g:id="Odd"'), "same id"),
        ('<g:DecisionTreeGate g:id="Odd"/>', "DecisionTreeGate"),
        (format_conjunction("Odd", ["High", "Child"]), "itself"),
    ],
)
def test_an_unsupported_gate_and_its_dependants_alone_are_unresolved(tmp_path, file, element, reason):
    child = format_range("X", 1, attributes='g:id="Child" g:parent_id="Odd"')
    annotation = "<d:custom-info><vendor/></d:custom-info>"
    gates = apply_gates(write_gating_ml(tmp_path, annotation, HIGH, element, child), file)
    assert gates["High"] == [3, 4]
    assert reason in gates["Odd"]
    assert reason in gates["Child"]


def test_cytobanks_gate_sets_are_named_nested_and_tailored_per_file(tmp_path, file):
    other = write_columns(tmp_path / "b.fcs", {"X": VALUES})
    source = write_gating_ml(
        tmp_path,
        format_cytobank_range("g1", 1, lower=5),
        format_cytobank_range("g1b", 1, lower=-5, fcs_file_filename="b.fcs"),
        format_cytobank_range("g2", 2, upper=5000),
        format_gate_set("T cells", "g2", "g1"),
        format_gate_set("Live/Dead", "g1", "g1"),
    )
    assert read_gate_file(source, {"a": file}).paths == (("Live/Dead",), ("Live/Dead", "T cells"))
    assert apply_gates(source, file, [other]) == {"Live/Dead": [2, 3, 4], "T cells": [2, 3]}
    assert apply_gates(source, other, [file]) == {"Live/Dead": [1, 2, 3, 4], "T cells": [1, 2, 3]}
    namesake = write_columns(tmp_path / "plate2" / "b.fcs", {"X": VALUES})
    assert "several of the cohort's files" in apply_gates(source, other, [namesake])["T cells"]


def test_a_cytobank_gate_that_reaches_the_plots_edge_includes_the_events_beyond_it(tmp_path, file):
    definition = json.dumps({"scale": {"min": -5, "max": 12_000}})
    source = write_gating_ml(tmp_path, format_cytobank_range("g1", 1, 500, 12_000, definition=definition))
    assert apply_gates(source, file) == {"gate 1": [3, 4]}


def test_a_gate_that_is_tailored_per_population_is_unresolved(tmp_path, file):
    gate = format_cytobank_range("g1", 1, lower=5, tailored_per_population="true")
    source = write_gating_ml(tmp_path, gate, format_gate_set("Cells", "g1", "g1"))
    assert "per population" in apply_gates(source, file)["Cells"]
