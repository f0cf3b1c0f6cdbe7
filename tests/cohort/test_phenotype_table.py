import pytest

from halx.cohort.phenotype_table import parse_phenotype, read_phenotypes
from halx.errors import HalxError

MARKERS = ["CD4", "CD8", "CD45", "CD45RA", "HLA-DR", "PD-1", "141Pr_CD3"]
EXPECTED = {"CD4 T, naive": {"CD4": 2, "CD8": 1}, "001": {"HLA-DR": 3}}


@pytest.mark.parametrize(
    "text",
    [
        "CD8- HLA-DR+ PD-1-",
        "CD8-HLA-DR+PD-1-",
        "cd8− hladr+ pd1–",
        "CD8⁻/HLA‑DR⁺/PD-1⁻",
        "CD8 -, HLA DR +; PD-1 —",
    ],
)
def test_signs_are_distinguished_from_hyphens_in_any_notation(text):
    assert parse_phenotype(text, MARKERS) == {"CD8": 1, "HLA-DR": 2, "PD-1": 1}


def test_a_marker_is_found_without_its_metal_and_never_by_its_prefix():
    assert parse_phenotype("CD3+CD45RA-CD4++", MARKERS) == {"141Pr_CD3": 2, "CD45RA": 1, "CD4": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CD4+ CD8", '"CD8" needs a marker and then one of'),
        ("CD4 CD8+", '"CD4" needs'),
        ("CD4+ PD-1", '"PD-1" needs'),
        ("CD4hi", '"CD4hi" needs'),
        ("CD4+/-", '"-" needs'),
        ("CD4+++", "is no level"),
        ("CD4+ CD4-", "two levels"),
        ("CD45RO+", 'not among the markers in use. Closest: .*"CD45RA"'),
        ("", "no markers"),
    ],
)
def test_an_ambiguous_phenotype_is_rejected_with_the_cause(text, message):
    with pytest.raises(HalxError, match=message):
        parse_phenotype(text, MARKERS)


@pytest.mark.parametrize(
    "text",
    [
        "name\tmarkers\nCD4 T, naive\tCD4+ CD8-\n001\tHLA-DR++\n",
        "\ufeffMy gates\n\nMarkers;Phenotype;Note\r\nCD4+ CD8-;CD4 T, naive;x\r\n;;\r\nHLA-DR++;001;\r\n",
        'population,phenotype\n"CD4 T, naive",CD4+ CD8-\n001,HLA-DR++\n',
        "CD4\xa0T, naive: CD4+\xa0CD8-\n001: HLA-DR++\n",
        "Table 1: T-cell gates\n\nCD4 T, naive:\tCD4+, CD8−\n# later\n001 : HLA-DR++",
        "CD4+ subsets\nCD4 T, naive: CD4+ CD8-\n001: HLA-DR++\n",
        '"CD4 T, naive: CD4+ CD8-",,\n001: HLA-DR++,,\n',
        "CD4 T, naive\tCD4+ CD8-\n001\tHLA-DR++\n",
    ],
)
def test_every_layout_gives_the_same_phenotypes(tmp_path, text):
    (tmp_path / "p.txt").write_text(text, encoding="utf-8", newline="")
    assert read_phenotypes(tmp_path / "p.txt", MARKERS) == EXPECTED


def test_every_invalid_row_is_reported_and_none_is_skipped_as_a_title(tmp_path):
    (tmp_path / "p.txt").write_text("Dim: CD4lo\nT: CD4+\nT: CD8+\nB: CD19+\n: CD4-\nCD8+\n")
    with pytest.raises(HalxError) as error:
        read_phenotypes(tmp_path / "p.txt", MARKERS)
    assert [line.split("row ")[1][0] for line in str(error.value).splitlines()] == list("13456")
