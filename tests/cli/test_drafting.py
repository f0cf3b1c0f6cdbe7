import numpy as np
import pytest
from numpy.testing import assert_allclose

from halx.cli.drafting.project import draft_project
from halx.cohort.config import load_config
from halx.cohort.panel import read_panel
from halx.cohort.sample_sheet import read_samples
from halx.errors import HalxError
from halx.preprocessing.header_validation import validate_headers
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from halx.preprocessing.value_scales import validate_value_scales
from tests.fcs_files import format_spillover_keyword, simulate_stained_events, write_fcs

RNG = np.random.default_rng(0)
DETECTORS = ["FITC-A", "PE-A", "APC-A"]
SPILLOVER_MATRIX = np.array([[1, 0.25, 0], [0.03, 1, 0.1], [0, 0, 1]])


@pytest.fixture
def input_directory(tmp_path):
    """Return an empty directory for event files, with a space in its name."""
    (tmp_path / "my files").mkdir()
    return tmp_path / "my files"


def draft_and_validate(input_directory, output_directory):
    """Draft a project into `output_directory`, and validate it as a run would.

    Returns its config, samples and panel, and the remaining steps for the user.
    """
    steps = draft_project(input_directory, output_directory)
    config = load_config([output_directory / "config.yaml"])
    samples = read_samples(config["samples"])
    panel = read_panel(config["panel"])
    preparation = Preparation.from_config(panel, {"compensation": "none"} | config)
    validate_headers(samples, preparation)
    for sample in samples:
        validate_value_scales(
            SampleCells(sample.file, preparation).read_untransformed(), preparation.markers, sample.name
        )
    return config, samples, panel, steps


def test_only_antigens_are_drafted_as_markers_and_the_rest_give_pregates(input_directory, tmp_path):
    ignored_stains = {
        **dict.fromkeys(("Time", "Event_length", "Center", "Offset", "Width", "Residual", "label"), ""),
        **{
            "Ir191Di": "191Ir_DNA1",
            "Pt195Di": "195Pt_Live_Dead",
            "Ce140Di": "140Ce_EQ_Bead",
            "Pd102Di": "102Pd_BC1",
        },
        **{"Pd104Di": "104Pd", "Xe131Di": "", "BCKG190Di": "190BCKG", "Sm147Di": "147Sm_Flat"},
    }
    stains = {"Y89Di": "89Y_CD45", "Yb174Di": "174Yb_HLA-DR", "Yb172Di": "172Yb_pS6"} | ignored_stains
    values = simulate_stained_events(RNG, 500, len(stains))
    values[:, -1] = 0
    write_fcs(input_directory / "001.fcs", values, list(stains.values()), list(stains))
    write_fcs(
        input_directory / "b.FCS",
        values,
        [name.replace("HLA-DR", "HLADR") for name in stains.values()],
        list(stains),
    )
    config, samples, panel, steps = draft_and_validate(input_directory, tmp_path / "project")
    active_markers = [
        (marker.name, marker.role, marker.transform, marker.cofactor)
        for marker in panel
        if marker.role != "ignore"
    ]
    assert active_markers == [
        ("CD45", "type", "arcsinh", 5),
        ("HLA-DR", "type", "arcsinh", 5),
        ("pS6", "state", "arcsinh", 5),
    ]
    assert len(panel) == len(stains)
    assert (config["compensation"], config["pregates"]) == ("none", ["time", "beads", "dead"])
    assert [(sample.name, sample.columns) for sample in samples] == [("001", {}), ("b", {})]
    assert "\t../my files/b.FCS\t" in (tmp_path / "project" / "samples.tsv").read_text()
    assert "singlets is left off" in steps[2]
    assert "Flat" in steps[3]


@pytest.mark.parametrize("is_compensated", [False, True])
def test_compensation_is_drafted_only_where_the_values_show_the_spillover(input_directory, is_compensated):
    true_values = simulate_stained_events(RNG, 4000, 3, fluorescence=True)
    values = np.column_stack(
        [true_values if is_compensated else true_values @ SPILLOVER_MATRIX, RNG.normal(9e4, 1e4, (4000, 2))]
    )
    keywords = {"SPILL": format_spillover_keyword(DETECTORS, SPILLOVER_MATRIX), "$CYT": "CyTOF"}
    path = write_fcs(
        input_directory / "a.fcs",
        values,
        ["CD3 FITC", "CD4", "CD8", "", ""],
        [*DETECTORS, "FSC-A", "SSC-A"],
        keywords=keywords,
    )
    config, _, panel, steps = draft_and_validate(input_directory, input_directory)
    assert [(marker.name, marker.cofactor) for marker in panel if marker.role == "type"] == [
        ("CD3", 150),
        ("CD4", 150),
        ("CD8", 150),
    ]
    assert config.get("compensation") == (None if is_compensated else "file")
    assert any("compensation" in line for line in steps) == is_compensated
    if not is_compensated:
        assert_allclose(
            SampleCells(path, Preparation.from_config(panel, config)).read_untransformed(),
            true_values,
            atol=0.05,
        )


def test_duplicate_names_get_their_channels_and_markers_missing_from_some_files_are_reported(input_directory):
    write_fcs(input_directory / "a.fcs", simulate_stained_events(RNG, 300, 4), ["CD3", "CD3", "CD4", "CD8"])
    write_fcs(input_directory / "b.fcs", simulate_stained_events(RNG, 300, 4), ["CD3", "CD3", "CD4", "CD19"])
    _, _, panel, steps = draft_and_validate(input_directory, input_directory)
    assert [marker.channel for marker in panel if marker.role == "type"] == ["FL1-A", "FL2-A", ""]
    assert "some files lack them: CD8, CD19" in steps[-1]


def test_unusable_files_are_excluded_and_reported(input_directory):
    for name in ("a.fcs", "b.fcs", "._a.fcs"):
        write_fcs(input_directory / name, simulate_stained_events(RNG, 300, 3))
    write_fcs(input_directory / "other.fcs", markers=["X", "Y", "Z"])
    (input_directory / "broken.fcs").write_text("not FCS")
    _, samples, _, steps = draft_and_validate(input_directory, input_directory)
    assert [sample.name for sample in samples] == ["a", "b"]
    assert len(steps) == 4
    assert "broken.fcs" in steps[2]
    assert "other.fcs" in steps[3]


@pytest.mark.parametrize("name", ["config.yaml", "samples.tsv", "panel.tsv"])
def test_nothing_is_written_where_a_file_would_be_replaced(input_directory, name):
    write_fcs(input_directory / "a.fcs")
    (input_directory / name).write_text("mine")
    with pytest.raises(HalxError, match=f"already has {name}"):
        draft_project(input_directory, input_directory)
    assert ((input_directory / name).read_text(), len(list(input_directory.iterdir()))) == ("mine", 2)


@pytest.mark.parametrize("cohort", ["krieg", "bcrxl", "levine32_h2", "samusik10k", "nilsson"])
def test_a_public_cohorts_draft_is_its_curated_panel(data, tmp_path, cohort):
    def summarise_active_markers(panel):
        """Return the name, role and transform of each marker in `panel` that is not ignored."""
        return {
            (marker.name, marker.role, marker.transform, marker.cofactor)
            for marker in panel
            if marker.role != "ignore"
        }

    _, _, panel, steps = draft_and_validate(data / cohort, tmp_path)
    assert summarise_active_markers(panel) == summarise_active_markers(
        read_panel(data / cohort / "panel.tsv")
    )
    assert len(steps) == 2


def test_sibling_studies_get_distinct_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for study in "ab":
        (tmp_path / study / "fcs").mkdir(parents=True)
        write_fcs(tmp_path / study / "fcs" / "1.fcs")
        draft_project(f"{study}/fcs", study)
        assert load_config([tmp_path / study / "config.yaml"])["name"] == f"{study}_fcs"


def draft_roles(input_directory, stains, channels=None, fluorescence=False):
    """Draft a project for one file with the marker names `stains`. Return the roles, and the steps as one text."""
    write_fcs(
        input_directory / "a.fcs",
        simulate_stained_events(RNG, 500, len(stains), fluorescence),
        stains,
        channels,
    )
    _, _, panel, steps = draft_and_validate(input_directory, input_directory)
    return [marker.role for marker in panel], " ".join(steps)


def test_a_channel_is_a_marker_only_if_it_names_an_antigen(input_directory):
    expected = {
        "type": [
            "CD3 BV421",
            "anti-CD19",
            "Ly6G",
            "TCRgd",
            "column CD14 from dataset",
            "CD197_CCR7",
            "HLA DR",
        ],
        "state": ["STAT5", "p38", "S6", "pERK1/2", "Ki67", "IFNg"],
        "ignore": [
            "tSNE_1",
            "UMAP_X",
            "FlowSOM_metacluster",
            "AViD",
            "VITALITY",
            "LD-NIR",
            "Ir_DNA",
            "Quux7",
        ],
    }
    stains = [name for names in expected.values() for name in names]
    roles, steps = draft_roles(input_directory, stains, fluorescence=True)
    assert roles == [role for role, names in expected.items() for _ in names]
    assert "Quux7" in steps


@pytest.mark.parametrize(
    ("dna", "viability"), [("191", "195Pt_Cis"), ("NA-191", "VITALITY"), ("Ir_DNA", "LD")]
)
def test_dna_and_viability_channels_give_gates_and_no_markers(input_directory, dna, viability):
    roles, _ = draft_roles(
        input_directory, ["CD3", "CD4", dna, viability], ["Er170Di", "Nd145Di", "Ir191Di", "Pt195Di"]
    )
    assert roles == ["type", "type", "ignore", "ignore"]
    assert all(f"- {gate}" in (input_directory / "config.yaml").read_text() for gate in ("dead", "singlets"))


def test_one_antigen_on_many_channels_is_a_barcode(input_directory):
    stains = ["CD3", "106Cd_CD45", "110Cd_CD45", "111Cd_CD45"]
    roles, steps = draft_roles(input_directory, stains, ["Er170Di", "Cd106Di", "Cd110Di", "Cd111Di"])
    assert roles == ["type", "ignore", "ignore", "ignore"]
    assert "barcodes" in steps


def test_spectral_files_that_are_not_unmixed_are_reported(input_directory):
    detectors = [f"{laser}{number}-A" for laser in ("V", "B") for number in range(1, 9)]
    write_fcs(
        input_directory / "a.fcs", simulate_stained_events(RNG, 500, len(detectors), True), None, detectors
    )
    assert "not unmixed" in " ".join(draft_project(input_directory, input_directory))


def test_a_concatenated_file_is_drafted_as_its_samples(input_directory):
    sample_numbers = np.repeat([1, 2, 3], [100, 200, 300])
    values = np.column_stack([simulate_stained_events(RNG, 600, 2), sample_numbers])
    write_fcs(
        input_directory / "all.fcs", values, ["CD3", "CD19", "SampleID"], ["Er170Di", "Nd142Di", "SampleID"]
    )
    _, samples, panel, _ = draft_and_validate(input_directory, input_directory)
    for number, sample in enumerate(samples, 1):
        cells = SampleCells(sample.event_source, Preparation.from_config(panel, {})).read_untransformed()
        assert_allclose(cells, values[sample_numbers == number, :2], rtol=1e-6)
    assert len(samples) == 3
