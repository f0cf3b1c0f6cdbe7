import json
import re
import tracemalloc

import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from halx.errors import HalxError
from halx.io import fcs_writer
from halx.io.events import open_events
from halx.io.fcs_events import read_fcs
from halx.io.fcs_writer import compute_channel_ranges, write_fcs_with_channels
from tests.fcs_files import DEFAULT_EVENTS, write_fcs


def assert_export_matches_source(source, export_path):
    """Export `source` to `export_path` with a cluster channel, and assert that halx and FlowIO read it unchanged."""
    original = open_events(source)
    clusters = np.arange(original.n_events) % 7 - 1
    write_fcs_with_channels(source, export_path, {"cluster": clusters})
    flow_data = flowio.FlowData(str(export_path))
    assert flow_data.version == "3.1"
    assert flow_data.pnn_labels == [*original.channels, "cluster"]
    assert flow_data.pns_labels == [*original.markers, ""]
    expected = np.column_stack([original.read_events(), clusters])
    assert_array_equal(open_events(export_path).read_events(), expected)
    stored_values = flow_data.as_array(preprocess=False)
    assert (stored_values.max(axis=0, initial=0) <= flow_data.pnr_values).all()
    is_not_time = [column != flow_data.time_index for column in range(flow_data.channel_count)]
    assert_allclose(flow_data.as_array()[:, is_not_time], expected[:, is_not_time], rtol=1e-6)
    expected_keywords = {
        key: value
        for key, value in original.keywords.items()
        if value and re.match(r"\$?SPILL|\$CYT$|\$P\d+V", key)
    }
    assert expected_keywords.items() <= open_events(export_path).keywords.items()


def test_every_readable_instrument_file_reads_back_with_flowio(data, tmp_path):
    for name, expected in json.loads((data / "instruments" / "expected.json").read_text()).items():
        if expected["expect"] == "read":
            assert_export_matches_source(data / "instruments" / name, tmp_path / "copy.fcs")


@pytest.mark.parametrize(
    "options",
    [
        {"order": ">", "keywords": {"SPILL": "2,FL1-A,FL2-A,1,0.1,0,1", "TUBE NAME": "a/b|c"}},
        {"kind": "I", "bits": 16, "keywords": {"$P1E": "4,1", "$P1R": 1024, "$P2G": 2}},
        {"kind": "I", "values": DEFAULT_EVENTS + 2**31},
        {"kind": "D", "values": DEFAULT_EVENTS / 3},
    ],
)
def test_an_export_preserves_scale_values_and_keywords(tmp_path, options):
    assert_export_matches_source(write_fcs(tmp_path / "a.fcs", **options), tmp_path / "copy.fcs")


def read_like_flowcore(path):
    """Return the events at `path` as flowCore's read.FCS does by default.

    It applies no gain, linearises only integers, and clips at $PnR unless the values are marked as transformed.
    """
    flow_data = flowio.FlowData(str(path))
    values = flow_data.as_array(preprocess=False)
    ranges = np.array(flow_data.pnr_values)
    if not re.search(rb"transformation.(applied|custom)", path.read_bytes()):
        values = np.minimum(values, ranges)
    for column, channel in enumerate(flow_data.channels.values()):
        decades = channel["pne"][0]
        if decades and flow_data.data_type == "I":
            values[:, column] = 10 ** (decades * values[:, column] / ranges[column])
    return values


@pytest.mark.parametrize(
    ("name", "column", "expected_max"),
    [("bd_canto_diva4_log_pne_on_float", 3, 5182.8), ("bd_facscalibur_gain_log_gatingml", 1, 1023)],
)
def test_flowcore_reads_equal_values_from_an_export_and_its_source(
    data, tmp_path, name, column, expected_max
):
    source = data / "instruments" / f"{name}.fcs"
    write_fcs_with_channels(source, tmp_path / "copy.fcs", {})
    exported_values = read_like_flowcore(tmp_path / "copy.fcs")
    assert_allclose(exported_values, read_like_flowcore(source), rtol=1e-6)
    assert exported_values[:, column].max() == pytest.approx(expected_max, abs=0.1)


def test_an_export_preserves_keyword_case_and_log_scales(tmp_path):
    keywords = {
        "transformation": "custom",
        "flowCore_$P1Rmax": 4.5,
        "Spill": "1,FL1-A,1",
        "$P1E": "4,1",
        "$P1R": 1024,
    }
    source = write_fcs(tmp_path / "a.fcs", kind="I", bits=16, keywords=keywords)
    write_fcs_with_channels(source, tmp_path / "b.fcs", {"n": range(4)}, value_names={"n": {0: "γδ T/x"}})
    text = (tmp_path / "b.fcs").read_bytes()
    for pair in (b"transformation|custom", b"Spill|1", b"flowCore_$P1Rmax|4.5", b"flowCore_$P4Rmax|4"):
        assert pair in text
    exported_keywords = flowio.FlowData(str(tmp_path / "b.fcs")).text
    assert (exported_keywords["p1d"], exported_keywords["p1r"]) == ("Logarithmic,4,1", "10000")
    assert json.loads(exported_keywords["halx_p4_names"]) == {"0": "γδ T/x"}


def test_a_channel_range_is_unchanged_unless_values_exceed_it(tmp_path):
    source = write_fcs(
        tmp_path / "a.fcs", [[5, 2000.5, np.inf]], keywords={f"$P{number}R": 1024 for number in (1, 2, 3)}
    )
    assert list(compute_channel_ranges(source).values()) == [1024, 2002, 1024]


def test_csv_columns_of_text_become_codes_with_their_levels(tmp_path):
    (tmp_path / "a.csv").write_text('"",CD3,label,CD4\n1,0.5,T,20\n2,1.5,,-3\n3,2.5,B,7\n')
    write_fcs_with_channels(tmp_path / "a.csv", tmp_path / "a.fcs", {"cluster": [3, 4, 5]})
    assert_array_equal(
        flowio.FlowData(str(tmp_path / "a.fcs")).as_array().T,
        [[0.5, 1.5, 2.5], [1, 0, 2], [20, -3, 7], [3, 4, 5]],
    )
    keywords = read_fcs(tmp_path / "a.fcs").keywords
    assert (keywords["HALX_P2_LEVELS"], keywords["$P3R"]) == ('["T", "B"]', "21")


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text("aZ9/|!~é\\", min_size=1, max_size=8), min_size=3, max_size=3),
    st.lists(st.tuples(*[st.floats(width=32)] * 3), min_size=1, max_size=9),
)
def test_any_names_and_values_round_trip(tmp_path_factory, markers, values):
    directory = tmp_path_factory.getbasetemp()
    write_fcs_with_channels(
        write_fcs(directory / "a.fcs", values, markers), directory / "b.fcs", {"n": range(len(values))}
    )
    exported = read_fcs(directory / "b.fcs")
    assert exported.markers == [*markers, ""]
    assert_array_equal(exported.events, np.column_stack([values, range(len(values))]))


def test_offsets_too_large_for_the_header_are_written_only_in_text(tmp_path, monkeypatch):
    monkeypatch.setattr(fcs_writer, "MAX_HEADER_OFFSET", 100)
    write_fcs_with_channels(write_fcs(tmp_path / "a.fcs"), tmp_path / "b.fcs", {})
    assert (tmp_path / "b.fcs").read_bytes()[26:42].split() == [b"0", b"0"]
    assert_array_equal(read_fcs(tmp_path / "b.fcs").events, DEFAULT_EVENTS)


def test_peak_memory_is_a_fraction_of_the_file_size(tmp_path):
    source = write_fcs(tmp_path / "a.fcs", np.ones((200_000, 30), np.float32), None)
    tracemalloc.start()
    write_fcs_with_channels(source, tmp_path / "b.fcs", {"cluster": np.zeros(200_000, np.int16)})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < source.stat().st_size / 3


@pytest.mark.parametrize(
    ("destination", "channels", "message"),
    [
        ("a.fcs", {}, "overwritten"),
        ("b.fcs", {"FL1-A": range(4)}, "already has"),
        ("b.fcs", {"n": [1]}, "4 events"),
    ],
)
def test_a_rejected_export_writes_nothing(tmp_path, destination, channels, message):
    original_content = write_fcs(tmp_path / "a.fcs").read_bytes()
    with pytest.raises(HalxError, match=message):
        write_fcs_with_channels(tmp_path / "a.fcs", tmp_path / destination, channels)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [original_content]


def test_an_export_has_no_identifier_that_was_not_requested(tmp_path):
    keywords = dict.fromkeys(
        ("PATIENT ID", "$SRC", "$OP", "$FIL", "$COM", "$DATE", "ANY VENDOR'S OWN"), "Secret"
    )
    write_fcs_with_channels(write_fcs(tmp_path / "a.fcs", keywords=keywords), tmp_path / "b.fcs", {})
    (tmp_path / "a.csv").write_text("CD3,CD4,patient\n1,2,Secret\n")
    write_fcs_with_channels(tmp_path / "a.csv", tmp_path / "c.fcs", {})
    assert not any(b"Secret" in (tmp_path / name).read_bytes() for name in ("b.fcs", "c.fcs"))
    write_fcs_with_channels(tmp_path / "a.fcs", tmp_path / "b.fcs", {}, ["$date"])
    exported_keywords = read_fcs(tmp_path / "b.fcs").keywords
    assert [key for key, value in exported_keywords.items() if value == "Secret"] == ["$DATE"]
