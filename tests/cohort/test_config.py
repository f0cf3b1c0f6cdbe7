import pytest

from halx.cohort.config import load_config
from halx.cohort.curation_table import read_curation
from halx.errors import HalxError

MINIMAL_CONFIG = "name: study\nsamples: samples.tsv\npanel: ../panel.tsv\n"


@pytest.fixture
def load_config_text(tmp_path):
    """Return a function that loads a config from YAML text."""

    def write_and_load(text, encoding="utf-8", **overrides):
        """Write `text` to a file in this `encoding`, and load it with `overrides`."""
        (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
        return load_config([tmp_path / "my.yaml"], overrides)

    return write_and_load


def test_paths_are_relative_to_the_config_and_no_key_comes_from_the_simulated_study(
    load_config_text, tmp_path
):
    config = load_config_text(MINIMAL_CONFIG)
    assert config["samples"] == str(tmp_path / "samples.tsv")
    assert config["pregates"] == []
    assert not {"simulation", "comparison"} & set(config)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_is_the_same_config(load_config_text, encoding):
    windows_text = "# Cohorte de Genève\r\n" + MINIMAL_CONFIG.replace("samples:", "Samples:").replace(
        "\n", "\r\n"
    )
    assert load_config_text(windows_text, encoding) == load_config_text(MINIMAL_CONFIG)


def test_comparison_levels_remain_strings(load_config_text):
    comparison = load_config_text(MINIMAL_CONFIG + "comparison: {case: 010, control: no}")["comparison"]
    assert (comparison["case"], comparison["control"]) == ("010", "no")


def test_numbers_and_scalars_are_converted_to_the_schema_types(load_config_text):
    config = load_config_text(
        MINIMAL_CONFIG + "downsample: {cells: 1e5}\ndepths: {cv_scores: 0.9}\nexport: FCS", seed=3
    )
    assert config["downsample"]["cells"] == 100_000
    assert (config["depths"]["cv_scores"], config["export"], config["seed"]) == ([0.9], ["fcs"], 3)


@pytest.mark.parametrize(
    ("extra_lines", "message"),
    [
        ("comparsion: {case: a, control: b}", 'unknown key "comparsion". Closest: "comparison"'),
        ("depths: {cv_score: 0.9}", 'under depths. Closest: "cv_scores"'),
        ("seed: 1\nseed: 2", 'line 5: "seed" is set twice'),
        ("depths: {cv_scores: [95]}", "greater than the maximum"),
        ("simulation: {}", "writes its own"),
        ("seed: [", "not valid YAML"),
        ("seed: &a [*a]", "refers to itself"),
    ],
)
def test_an_invalid_config_is_rejected_with_the_cause(load_config_text, extra_lines, message):
    with pytest.raises(HalxError, match=message):
        load_config_text(MINIMAL_CONFIG + extra_lines)


def test_a_name_cannot_escape_the_results_directory(load_config_text):
    with pytest.raises(HalxError, match="not allowed"):
        load_config_text(MINIMAL_CONFIG.replace("study", "../study"))


def test_a_curation_table_needs_its_model_once_and_merges_names_that_differ_in_case(tmp_path):
    (tmp_path / "c.csv").write_text("Cluster;Name;Model\n3;B cells;mAB\n4;b  Cells;\n5;;\n")
    assert read_curation(tmp_path / "c.csv") == ("mab", {3: "B cells", 4: "B cells"})


@pytest.mark.parametrize(
    ("rows", "message"),
    [("3,B,", "must name one model"), ("3,B,m1\n3,T,", "already named"), ("3 4,B,m1", "one id")],
)
def test_an_ambiguous_curation_table_is_rejected(tmp_path, rows, message):
    (tmp_path / "c.csv").write_text(f"cluster,name,model\n{rows}\n")
    with pytest.raises(HalxError, match=message):
        read_curation(tmp_path / "c.csv")
