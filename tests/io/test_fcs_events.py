import gzip
import json
import tracemalloc

import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from halx.errors import HalxError
from halx.io.events import open_events
from halx.io.fcs.header import FcsHeader
from halx.io.fcs_events import FcsFile, read_fcs
from tests.fcs_files import DEFAULT_EVENTS, DEFAULT_MARKERS, build_fcs_bytes, write_fcs
from tests.support.fcs_mutations import run_mutations


@pytest.fixture
def path(tmp_path):
    """Return the path for a test's FCS file."""
    return tmp_path / "sample.fcs"


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("version", "kind", "bits"),
    [
        ("2.0", "I", 16),
        ("2.0", "I", 10),
        ("3.0", "I", 24),
        ("3.0", "I", 32),
        ("3.0", "I", [8, 32, 16]),
        ("3.0", "F", 32),
        ("3.1", "D", 64),
        ("3.2", "FDI", [32, 64, 32]),
    ],
)
def test_every_storage_format_gives_the_same_values(path, version, kind, bits, order):
    sample = read_fcs(write_fcs(path, version=version, kind=kind, bits=bits, order=order))
    assert_array_equal(sample.events, DEFAULT_EVENTS)
    assert (sample.channels, sample.markers) == (["FL1-A", "FL2-A", "FL3-A"], list(DEFAULT_MARKERS))


def test_unused_high_bits_are_masked_to_the_power_of_two_above_the_range(path):
    write_fcs(
        path,
        DEFAULT_EVENTS + 2**15 + 2**9,
        kind="I",
        bits=16,
        keywords={"$P1R": 512, "$P2R": 300, "$P3R": 513},
    )
    assert_array_equal(read_fcs(path).events, DEFAULT_EVENTS + np.array([0, 0, 512]))


def test_log_integers_become_scale_values(path):
    keywords = {"$P1E": "4,0", "$P1R": 8, "$P2E": "2,0.1", "$P2R": 40, "$P2G": 7, "$P3G": 8}
    events = read_fcs(write_fcs(path, kind="I", bits=16, keywords=keywords)).events
    assert_allclose(events[[1, 3]], [[10, 1, 25], [100, 10, 50]], rtol=1e-6)


def test_gain_divides_linear_channels_but_not_time(path):
    write_fcs(path, channels=["Time", "A", "B"], keywords={"$P1G": 0.01, "$P2G": 2, "$P3G": 0})
    assert_array_equal(read_fcs(path).events, DEFAULT_EVENTS / [1, 2, 1])


def test_floats_are_neither_rescaled_by_pne_nor_clipped(path):
    write_fcs(path, -DEFAULT_EVENTS + 15, keywords={"$P1E": "4,1", "$P1R": 2, "$P2R": 2, "$P3R": "NA"})
    assert_array_equal(read_fcs(path).events, -DEFAULT_EVENTS + 15)


@pytest.mark.parametrize(
    "offsets",
    [
        lambda start, end: (0, 0, start, end),
        lambda start, end: (start, 0, start, end),
        lambda start, end: (start, end, 0, 0),
        lambda start, end: (start, end + 1, start, end + 1),
        lambda start, end: (start, end, start + 4, end + 4),
        lambda start, end: (start + 12, end, start, end),
        lambda start, end: (70, 70 + end - start, start, end),
    ],
)
def test_the_offsets_that_follow_text_and_fit_tot_are_used(path, offsets):
    assert_array_equal(read_fcs(write_fcs(path, offsets=offsets)).events, DEFAULT_EVENTS)


@pytest.mark.parametrize(
    ("markers", "options"),
    [
        (["CD3", "", "CD8"], {"keywords": {"$COM": "", "OPERATOR": ""}}),
        (["CD3", "CD4", ""], {}),
        (list(DEFAULT_MARKERS), {"edit": lambda text: b"/TUBE/1/NAMED BY/$FIL" + text}),
        (["Live/Dead", "/a//b/", "CD8"], {"keywords": {"LASER/1": "488"}}),
        (["Live/Dead", "CD4", "CD8"], {"edit": lambda text: text.replace(b"//", b"/")}),
        (list(DEFAULT_MARKERS), {"edit": lambda text: text[:-1], "keywords": {"$P3S": None, "$p3s": "CD8"}}),
        (list(DEFAULT_MARKERS), {"edit": lambda text: text + b"    \0\0"}),
        (["µ-chain", "CD4", "CD8"], {"encoding": "latin-1"}),
        (["TCRγδ", "CD4", "CD8"], {"delimiter": "\f"}),
    ],
)
def test_a_malformed_text_segment_assigns_every_name_to_its_column(path, markers, options):
    sample = read_fcs(write_fcs(path, markers=markers, **options))
    assert (sample.markers, sample.channels) == (markers, ["FL1-A", "FL2-A", "FL3-A"])


def test_channels_are_ordered_by_number_not_by_position_in_text(path):
    def sort_pairs(text):
        """Return the TEXT segment `text` with its keywords in lexicographic order."""
        tokens = text[1:-1].split(b"/")
        pairs = sorted(zip(tokens[::2], tokens[1::2], strict=True))
        return b"/" + b"".join(key + b"/" + value + b"/" for key, value in pairs)

    sample = read_fcs(write_fcs(path, np.arange(12.0)[None], None, edit=sort_pairs))
    assert path.read_bytes().index(b"$P10N") < path.read_bytes().index(b"$P2N")
    assert sample.channels == [f"FL{number}-A" for number in range(1, 13)]


def test_keywords_in_supplemental_text_are_read(path):
    supplemental_text = b"/$SPILLOVER/1,FL1-A,1/$TOT/9/"
    offset = 2000
    content = build_fcs_bytes(
        keywords={"$BEGINSTEXT": offset, "$ENDSTEXT": offset + len(supplemental_text) - 1}
    )
    path.write_bytes(content.ljust(offset) + supplemental_text)
    keywords = read_fcs(path).keywords
    assert (keywords["$SPILLOVER"], keywords["$TOT"]) == ("1,FL1-A,1", "4")


def test_the_first_of_several_data_sets_is_read_with_a_warning(path):
    path.write_bytes(
        build_fcs_bytes(keywords={"$NEXTDATA": 1000}).ljust(1000) + build_fcs_bytes(DEFAULT_EVENTS * 2)
    )
    with pytest.warns(UserWarning, match="more than one data set"):
        assert_array_equal(read_fcs(path).events, DEFAULT_EVENTS)


@pytest.mark.parametrize("declared_count", [0, 3, 6])
def test_a_tot_that_disagrees_with_data_is_rejected_with_both_counts(path, declared_count):
    with pytest.raises(HalxError, match=rf"sample.fcs: \$TOT gives {declared_count} events but DATA holds 4"):
        read_fcs(write_fcs(path, keywords={"$TOT": declared_count}))


def test_fcs_2_may_omit_tot(path):
    assert_array_equal(
        read_fcs(write_fcs(path, version="2.0", keywords={"$TOT": None})).events, DEFAULT_EVENTS
    )


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_truncated_file_is_rejected_with_both_counts(path, compress):
    path.write_bytes(compress(build_fcs_bytes()[:-13]))
    with pytest.raises(HalxError, match="4 events but the file holds 2"):
        read_fcs(path)


def test_gzip_is_decompressed_and_its_checksum_verified(path):
    compressed = bytearray(gzip.compress(build_fcs_bytes(), compresslevel=0))
    path.write_bytes(compressed)
    assert_array_equal(read_fcs(path).events, DEFAULT_EVENTS)
    compressed[-12] ^= 1
    path.write_bytes(compressed)
    with pytest.raises(HalxError, match="CRC"):
        read_fcs(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an FCS file"),
        (build_fcs_bytes(keywords={"$PAR": 2001}), "2,001 channels, above the limit"),
        (build_fcs_bytes(keywords={"$TOT": 10**9}), "events, above the limit"),
        (b"FCS3.1          5899999999" + b" " * 40, "TEXT has .* above the limit"),
        (build_fcs_bytes(keywords={"$MODE": "U"}), "histograms"),
        (build_fcs_bytes(keywords={"$DATATYPE": "A"}), 'data type "A"'),
        (build_fcs_bytes(keywords={"$BYTEORD": "3,4,1,2"}), "BYTEORD"),
        (
            gzip.compress(
                build_fcs_bytes(
                    np.ones((1, 100)),
                    None,
                    keywords={"$TOT": 10**8},
                    offsets=lambda start, end: (0, 0, start, start + 4 * 10**10),
                )
            ),
            "unpacks to .* above the limit",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_or_oversized_file_is_rejected_from_the_header(path, content, message):
    path.write_bytes(content)
    with pytest.raises(HalxError, match=message):
        FcsHeader(path)


def test_the_error_for_a_missing_file_names_it(path):
    with pytest.raises(HalxError, match=r"sample\.fcs: cannot be read"):
        read_fcs(path)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from([("I", 8), ("I", 16), ("I", 24), ("I", 32), ("F", 32), ("D", 64)]),
        min_size=2,
        max_size=20,
    ),
    st.sampled_from("<>"),
    st.sampled_from("/|\\\f"),
    st.integers(1, 40),
    st.data(),
)
def test_any_rows_and_columns_of_any_layout_read_as_written(
    tmp_path_factory, layout, order, delimiter, event_count, data
):
    rng = np.random.default_rng(event_count)
    data_types, bit_counts = zip(*layout, strict=True)
    exact_bits = [min(bit_count, 24 if data_type == "F" else 32) for data_type, bit_count in layout]
    values = np.column_stack([rng.integers(0, 2**bit_count, event_count) for bit_count in exact_bits])
    markers = data.draw(st.lists(st.text("aB1/|\\é", max_size=4), min_size=len(layout), max_size=len(layout)))
    path = tmp_path_factory.getbasetemp() / "layout.fcs"
    write_fcs(path, values, markers, kind=data_types, bits=list(bit_counts), order=order, delimiter=delimiter)
    event_file = open_events(path)
    row_arrays = st.lists(st.integers(0, event_count - 1)).map(lambda indices: np.array(indices, int))
    rows = data.draw(st.slices(event_count) | row_arrays)
    columns = data.draw(st.lists(st.integers(0, len(layout) - 1)))
    assert event_file.markers == markers
    assert_array_equal(event_file.read_events(rows, columns), values[rows][:, columns])


def test_a_few_rows_of_a_large_file_cost_few_bytes_and_little_memory(path, monkeypatch):
    values = np.arange(4_000_000, dtype=np.float32).reshape(-1, 20)
    event_file = open_events(write_fcs(path, values, None))
    read_contiguous_rows = event_file._read_contiguous_rows
    read_row_counts = []

    def record_read(first_row, records):
        """Read `records` from `first_row`, and record how many rows that was."""
        read_row_counts.append(len(records))
        read_contiguous_rows(first_row, records)

    monkeypatch.setattr(event_file, "_read_contiguous_rows", record_read)
    rows = np.sort(np.random.default_rng(0).choice(len(values), 100, replace=False))
    tracemalloc.start()
    assert_array_equal(event_file.read_events(rows), values[rows])
    assert sum(read_row_counts) < len(values) / 50
    assert sum(len(chunk) for chunk in event_file.iter_chunks(slice(None), tuple(range(20)))) == len(values)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < values.nbytes / 4
    assert_array_equal(event_file.read_events(np.arange(0, len(values), 3)), values[::3])


def test_corrupted_files_are_read_or_rejected_with_a_halx_error(tmp_path):
    outcomes = run_mutations([*range(400), 95414], tmp_path)  # the last has 5,000 digits in its matrix
    assert set(outcomes) == {"read", "rejected"}


def test_instrument_files_read_as_expected(data):
    directory = data / "instruments"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        if expected["expect"] == "error":
            with pytest.raises(HalxError):
                read_fcs(directory / name)
            continue
        header = FcsHeader(directory / name)
        actual = (header.n_events, header.channels, header.markers, header.more_datasets)
        assert actual == tuple(expected[key] for key in ("events", "pnn", "pns", "more_datasets")), name
        for key, scaled in (("stored_mean", False), ("scale_mean", True)):
            if header.n_events and expected[key]:
                means = FcsFile(header, scaled).read_events().mean(axis=0, dtype=float)
                expected_means = np.array(expected[key], float)
                is_defined = ~np.isnan(expected_means)
                assert_allclose(means[is_defined], expected_means[is_defined], rtol=1e-6, err_msg=name)


def test_minimal_files_have_the_default_events(data):
    directory = data / "instruments" / "made"
    excluded_stems = {"constant", "nan_inf", "reordered", "tot_too_big", "tot_too_small"}
    paths = [path for path in directory.glob("*.fcs") if path.stem not in excluded_stems]
    assert len(paths) == 11
    for path in paths:
        assert_array_equal(read_fcs(path).events, DEFAULT_EVENTS, err_msg=path.name)
    assert_array_equal(read_fcs(directory / "reordered.fcs").events, DEFAULT_EVENTS[:, ::-1])


@pytest.mark.parametrize(
    "name",
    [
        "bd_facscalibur_gain_log_gatingml",
        "bd_accuri_c6plus_int32",
        "cytof_helios_metal_prefixed_pns",
        "attune_nxt_utf8_spillover",
    ],
)
def test_every_value_agrees_with_flowio(data, name):
    path = data / "instruments" / f"{name}.fcs"
    expected = flowio.FlowData(str(path))
    actual = read_fcs(path)
    is_not_time = [channel != "Time" for channel in actual.channels]  # FlowIO turns ticks into seconds
    assert_allclose(actual.events[:, is_not_time], expected.as_array()[:, is_not_time], rtol=1e-6)
