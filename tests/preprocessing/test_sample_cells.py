import json

import numpy as np
import pytest
from flowutils.transforms import logicle
from numpy.testing import assert_allclose, assert_array_equal

from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.io.events import open_events
from halx.io.fcs_events import read_fcs
from halx.preprocessing.cleaning.pregating import apply_pregates
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.fcs_files import (
    DEFAULT_EVENTS,
    DEFAULT_MARKERS,
    format_spillover_keyword,
    simulate_stained_events,
    write_fcs,
)

UNTRANSFORMED_MARKERS = [Marker(name, transform="none") for name in DEFAULT_MARKERS]
SPILLOVER = np.array([[1, 0.2, 0.05], [0.1, 1, 0.3], [0, 0.04, 1]])
CHANNELS = ["FL1-A", "FL2-A", "FL3-A"]


@pytest.fixture
def path(tmp_path):
    """The path for an FCS file in `tmp_path`."""
    return tmp_path / "a.fcs"


def build_preparation(markers=UNTRANSFORMED_MARKERS, **config):
    """Return the preparation for `markers` and the keys of `config`."""
    return Preparation.from_config(markers, config)


def test_each_marker_gets_the_transform_in_its_panel_row(path):
    values = np.sinh(np.linspace(-12, 17, 3001)).astype(np.float32).astype(float)
    markers = [
        Marker("a"),
        Marker("b", cofactor=150),
        Marker("c", transform="none"),
        Marker("d", transform="logicle"),
        Marker("e", transform="logicle", logicle_t=10_000, logicle_w=1.5),
        Marker("f", role="ignore"),
    ]
    cells = SampleCells(
        write_fcs(path, np.tile(values[:, None], 5), "abcde"), build_preparation(markers)
    ).read_cells()
    logicles = [
        4.5 * logicle(values[:, None], [0], top, 4.5, width, 0)[:, 0]
        for top, width in ((262144, 0.5), (10_000, 1.5))
    ]
    assert cells.dtype == np.float32
    assert cells.flags.c_contiguous
    assert_allclose(cells.T, [np.arcsinh(values / 5), np.arcsinh(values / 150), values, *logicles], atol=2e-5)


def test_another_column_order_gives_identical_cells(tmp_path):
    preparation = build_preparation([Marker(name) for name in DEFAULT_MARKERS])
    original = SampleCells(write_fcs(tmp_path / "a.fcs"), preparation)
    reordered = SampleCells(
        write_fcs(tmp_path / "b.fcs", DEFAULT_EVENTS[:, ::-1], ["cd8", "145Nd_CD4", "CD3"]), preparation
    )
    assert_array_equal(original.read_cells(), reordered.read_cells())
    assert_array_equal(
        reordered.read_cells(np.array([1, 3]), ["CD8", "CD3"]), original.read_cells()[[1, 3]][:, [2, 0]]
    )


@pytest.mark.parametrize("compensation", ["none", "file"])
def test_values_do_not_depend_on_block_size_or_on_what_else_is_read(path, compensation):
    rng = np.random.default_rng(0)
    names = [f"M{index}" for index in range(13)]
    spillover = np.eye(11) + (1 - np.eye(11)) * rng.random((11, 11)) / 20
    keywords = {"SPILL": format_spillover_keyword(range(1, 12), spillover)}
    write_fcs(path, simulate_stained_events(rng, 700, 13, fluorescence=True), names, keywords=keywords)
    markers = [
        Marker(name, transform="logicle" if name == "M3" else "arcsinh", cofactor=150) for name in names
    ]
    cells = SampleCells(path, build_preparation(markers, compensation=compensation))
    all_cells = cells.read_cells()
    for block_size in (1, 7, 129, 10_000):
        for rows, block in cells.iter_blocks(block_size=block_size):
            assert_array_equal(block, all_cells[rows])
        assert rows.stop == 700
    assert_array_equal(cells.read_cells(np.arange(0, 700, 9), ["M12", "M3"]), all_cells[::9, [12, 3]])


@pytest.mark.parametrize(
    "keywords",
    [
        {"$SPILLOVER": format_spillover_keyword(CHANNELS, SPILLOVER)},
        {"SPILL": format_spillover_keyword(CHANNELS[::-1], SPILLOVER[::-1, ::-1])},
        {"$SPILLOVER": format_spillover_keyword([1, 2, 3], SPILLOVER)},
        {
            "$SPILLOVER": format_spillover_keyword(CHANNELS, SPILLOVER),
            "SPILL": format_spillover_keyword(CHANNELS, SPILLOVER),
        },
    ],
)
def test_spillover_is_compensated_once_before_the_transform_from_all_its_channels(path, keywords):
    write_fcs(
        path,
        np.column_stack([DEFAULT_EVENTS @ SPILLOVER, DEFAULT_EVENTS[:, 0]]),
        [*DEFAULT_MARKERS, "FSC"],
        keywords=keywords,
    )
    cells = SampleCells(path, build_preparation([Marker("FSC"), Marker("CD4")], compensation="file"))
    assert_allclose(cells.read_cells(), np.arcsinh(DEFAULT_EVENTS[:, :2] / 5), rtol=1e-5)


def test_a_real_matrix_with_no_setting_raises_and_names_both_settings(path):
    write_fcs(path, keywords={"SPILL": format_spillover_keyword(CHANNELS, SPILLOVER)})
    with pytest.raises(HalxError, match=r"compensation: file.*compensation: none"):
        SampleCells(path, build_preparation())
    assert_array_equal(SampleCells(path, build_preparation(compensation="none")).read_cells(), DEFAULT_EVENTS)


@pytest.mark.parametrize("compensation", [None, "file"])
def test_an_identity_matrix_needs_no_setting(path, compensation):
    write_fcs(path, keywords={"SPILL": format_spillover_keyword(["A", "B"], np.eye(2))})
    assert_array_equal(
        SampleCells(path, build_preparation(compensation=compensation)).read_cells(), DEFAULT_EVENTS
    )


def test_a_matrix_without_numbers_is_an_error_only_when_requested(path):
    write_fcs(path, keywords={"$SPILLOVER": "2,FL1-A,FL2-A"})
    assert_array_equal(SampleCells(path, build_preparation()).read_cells(), DEFAULT_EVENTS)
    with pytest.raises(HalxError, match="no spillover matrix"):
        SampleCells(path, build_preparation(compensation="file"))


@pytest.mark.parametrize(
    ("channels", "matrix", "message"),
    [
        (CHANNELS, None, "no spillover matrix"),
        (CHANNELS, np.ones((3, 3)), "cannot be inverted"),
    ],
)
def test_a_missing_or_singular_matrix_is_rejected(path, channels, matrix, message):
    write_fcs(
        path,
        channels=channels,
        keywords={"SPILL": None if matrix is None else format_spillover_keyword(CHANNELS, matrix)},
    )
    with pytest.raises(HalxError, match=message):
        SampleCells(path, build_preparation(compensation="file"))


@pytest.mark.parametrize("name_format", ["Comp-{}", "<{}>"])
def test_a_file_that_is_compensated_already_is_not_compensated_again(path, name_format):
    keywords = {"SPILL": format_spillover_keyword(CHANNELS, SPILLOVER)}
    write_fcs(path, channels=list(map(name_format.format, CHANNELS)), keywords=keywords)
    assert_array_equal(SampleCells(path, build_preparation(compensation="file")).read_cells(), DEFAULT_EVENTS)


@pytest.mark.parametrize(
    "keywords",
    [
        {
            "SPILL": ",".join(
                [
                    "3",
                    *CHANNELS,
                    *(f"{coefficient:.3f}".replace(".", ",") for coefficient in np.ravel(SPILLOVER)),
                ]
            )
        },
        {"$COMP": ",".join(map(str, [3, *np.ravel(SPILLOVER)]))},
    ],
    ids=["decimal comma", "FCS 3.0"],
)
def test_other_forms_of_the_matrix_are_read(path, keywords):
    write_fcs(path, DEFAULT_EVENTS @ SPILLOVER, keywords=keywords)
    assert_allclose(
        SampleCells(path, build_preparation(compensation="file")).read_cells(), DEFAULT_EVENTS, rtol=1e-5
    )


def test_a_matrix_that_cannot_be_read_stops_the_run(path):
    write_fcs(path, keywords={"SPILL": "2,FL1-A,FL2-A,1,0.2,one"})
    for compensation in (None, "file"):
        with pytest.raises(HalxError, match="cannot be read"):
            SampleCells(path, build_preparation(compensation=compensation))


def test_an_lmd_file_gives_its_full_values_under_the_first_sets_stains(data):
    path = data / "instruments" / "beckman_fc500_two_datasets.lmd"
    with pytest.warns(UserWarning, match="more than one data set"):
        full_resolution = open_events(path)
        first_data_set = read_fcs(path)
    assert (
        len(np.unique(full_resolution.read_events()[:, 0]))
        > 1024
        >= len(np.unique(first_data_set.events[:, 0]))
    )
    assert set(filter(None, full_resolution.markers)) <= set(first_data_set.markers)


def test_a_matrix_file_overrides_the_header_matrix_and_is_stored_in_the_model(path, tmp_path):
    matrix_path = tmp_path / "spill.csv"
    np.savetxt(matrix_path, SPILLOVER, delimiter=",", header=",".join(CHANNELS), comments="")
    write_fcs(
        path, DEFAULT_EVENTS @ SPILLOVER, keywords={"SPILL": format_spillover_keyword(CHANNELS, SPILLOVER.T)}
    )
    preparation = build_preparation(
        compensation=str(matrix_path), pregates=[{"gate": "bright", "channel": "CD4", "low": 25}]
    )
    matrix_path.unlink()
    restored = Preparation.from_dict(json.loads(json.dumps(preparation.to_dict(), allow_nan=False)))
    assert restored == preparation
    assert_allclose(SampleCells(path, restored).read_cells(), DEFAULT_EVENTS, rtol=1e-5)
    assert apply_pregates(SampleCells(path, restored)).retained_mask.tolist() == [False, False, True, True]


def test_nan_or_infinity_raises_only_in_a_selected_marker_with_file_channel_and_count(path):
    values = DEFAULT_EVENTS.copy()
    values[[0, 3], 0] = np.nan
    values[2, 1] = -np.inf
    write_fcs(path, values, keywords={"SPILL": format_spillover_keyword(CHANNELS, SPILLOVER)})
    assert_array_equal(
        SampleCells(path, build_preparation(UNTRANSFORMED_MARKERS[2:], compensation="none")).read_cells(),
        DEFAULT_EVENTS[:, 2:],
    )
    for markers, compensation in ((UNTRANSFORMED_MARKERS, "none"), (UNTRANSFORMED_MARKERS[2:], "file")):
        with pytest.raises(HalxError, match=r'a\.fcs: .* 2 in "CD3" \(channel FL1-A\); 1 in "CD4"'):
            next(
                SampleCells(path, build_preparation(markers, compensation=compensation)).iter_blocks(
                    block_size=1
                )
            )


def test_a_file_without_events_is_rejected(path):
    with pytest.raises(HalxError, match=r"a\.fcs: has 0 events"):
        SampleCells(write_fcs(path, DEFAULT_EVENTS[:0]), build_preparation())
