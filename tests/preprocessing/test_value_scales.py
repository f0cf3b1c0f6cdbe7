from dataclasses import replace

import numpy as np
import pytest

from halx.cohort.panel import Marker, read_panel
from halx.cohort.sample_sheet import read_samples
from halx.errors import HalxError
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from halx.preprocessing.value_scales import suggest_transforms, validate_value_scales
from tests.fcs_files import simulate_stained_events

ION_COUNTS = simulate_stained_events(np.random.default_rng(0))
FLUORESCENCE = simulate_stained_events(np.random.default_rng(0), fluorescence=True)


def build_panel(transform="arcsinh", cofactor=5):
    """Return five markers with this `transform` and `cofactor`."""
    return [Marker(f"CD{index}", transform=transform, cofactor=cofactor) for index in range(5)]


@pytest.mark.parametrize(
    ("values", "markers", "message"),
    [
        (np.arcsinh(ION_COUNTS / 5), build_panel(), "transformed already"),
        (np.arcsinh(FLUORESCENCE / 150), build_panel("logicle"), "transformed already"),
        (FLUORESCENCE, build_panel(), "as in fluorescence"),
        (np.abs(FLUORESCENCE) + 100, build_panel(), "as in fluorescence"),
        (ION_COUNTS, build_panel("none"), "look raw"),
        (FLUORESCENCE, build_panel("none"), "look raw"),
    ],
)
def test_a_clear_mismatch_raises_and_the_suggested_transform_does_not(values, markers, message):
    with pytest.raises(HalxError, match=f"a.fcs: CD0, CD1.*{message}"):
        validate_value_scales(values, markers, "a.fcs")
    validate_value_scales(values, suggest_transforms(values, markers, is_mass_cytometry=False), "a.fcs")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (ION_COUNTS, ("arcsinh", 5)),
        (FLUORESCENCE, ("arcsinh", 150)),
        (np.arcsinh(ION_COUNTS), ("none", 5)),
    ],
)
def test_the_transform_is_drafted_from_the_values(values, expected):
    markers = suggest_transforms(values, build_panel(), is_mass_cytometry=False)
    assert {(marker.transform, marker.cofactor) for marker in markers} == {expected}


@pytest.mark.parametrize(
    "cohort", ["bcrxl", "bendall13", "hipc", "krieg", "levine32_h2", "nilsson", "samusik10k"]
)
def test_public_cohorts_pass_with_their_panel_and_raise_with_the_wrong_transforms(data, cohort):
    cohort_directory = data / cohort
    files = list(cohort_directory.glob("*.gz")) or [
        sample.file for sample in read_samples(cohort_directory / "samples.tsv")
    ]
    preparation = Preparation.from_config(read_panel(cohort_directory / "panel.tsv"), {})
    samples = [SampleCells(file, preparation).read_untransformed() for file in files]
    for values in samples:
        validate_value_scales(values, preparation.markers, cohort)
    wrong_markers = [
        replace(marker, transform="arcsinh" if marker.transform == "none" else "none")
        for marker in preparation.markers
    ]
    with pytest.raises(HalxError):
        validate_value_scales(max(samples, key=len), wrong_markers, cohort)


@pytest.mark.parametrize("spreading_sd", [60, 400, 1800])
def test_a_drafted_transform_keeps_one_peak_of_negatives_that_another_dye_spreads(spreading_sd):
    rng = np.random.default_rng(0)
    values = simulate_stained_events(rng, 20_000, fluorescence=True)
    is_bright = values[:, 1] > 5000
    values[:, 0] += is_bright * rng.normal(0, spreading_sd, len(values))
    cofactor = suggest_transforms(values, build_panel(), is_mass_cytometry=False)[0].cofactor
    # The density of arcsinh(x / c), for x normal about zero, has one peak just when c is at least its SD.
    assert np.hypot(spreading_sd, 60) <= cofactor < 3 * np.hypot(spreading_sd, 60)


def test_channel_numbers_with_a_spike_at_zero_raise_under_the_default_cofactor(data):
    values = np.loadtxt(data / "gvhd/sample1.csv", delimiter=",", skiprows=1, usecols=range(2, 6))
    with pytest.raises(HalxError, match="channel numbers"):
        validate_value_scales(values, build_panel()[:4], "a.csv", is_mass_cytometry=False)
