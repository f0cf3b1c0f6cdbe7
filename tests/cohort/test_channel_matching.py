import pytest

from halx.cohort.channel_matching import ChannelIndex
from halx.errors import HalxError


def build_index(*markers):
    """Return an index of `markers` on the channels FL1-A, FL2-A and so on."""
    return ChannelIndex(tuple(f"FL{column + 1}-A" for column in range(len(markers))), markers)


@pytest.mark.parametrize(
    "file_marker",
    [
        "141Pr_CD3",
        "cd3",
        "CD3 ",
        "CD3_Pr141",
        "Pr141Di_CD3",
        "CD3(Pr141)Dd",
        "X141Pr_CD3",
        "110Cd_CD3",
        "CD3 PE-Cy7",
        "CD3-FITC",
        "CD3;BV421;450/50",
    ],
)
def test_cd3_is_found_however_it_is_written_and_is_never_cd38(file_marker):
    assert build_index("167Er_CD38", "CD33", file_marker, "CD3e").find_column("CD3") == 2


@pytest.mark.parametrize(
    ("query", "file_marker"),
    [
        ("CD3", "167Er_CD38"),
        ("CD3", "CD3_CD19_Pr141"),
        ("CD3", "CD3 FITC CD19"),
        ("CD45", "CD45RA"),
        ("CD45", "CD45.2"),
        ("CD41", "CD4-1"),
        ("CD45", "CD45_CD110"),
        ("PE-Cy5-A", "PE-Cy7-A"),
        ("Comp-PE-A", "Comp-APC-A"),
        ("CD3 FITC-A", "CD3 FITC-H"),
        ("Blue FITC-A", "Blue PE-A"),
        ("141Pr", "142Nd"),
    ],
)
def test_a_different_marker_never_matches(query, file_marker):
    with pytest.raises(HalxError, match="is missing"):
        build_index(file_marker).find_column(query)


@pytest.mark.parametrize(
    ("query", "file_marker"),
    [("HLADR", "174Yb_HLA-DR"), ("HLA-DR", "HLA.DR"), ("TCRgd", "TCRγδ"), ("141Pr_CD3", "170Er_CD3")],
)
def test_spellings_of_one_marker_match(query, file_marker):
    assert build_index("CD4", file_marker).find_column(query) == 1


def test_two_spellings_in_one_file_match_different_columns():
    index = build_index("HLADR", "HLA-DR")
    assert (index.find_column("HLADR"), index.find_column("HLA-DR")) == (0, 1)
    with pytest.raises(HalxError, match="several channels"):
        index.find_column("hla dr")


def test_a_channel_without_a_marker_is_found_by_its_channel_name():
    assert build_index("CD3", "", "").find_column("fl2-a") == 1


def test_a_duplicate_name_is_an_error_only_when_requested_without_a_channel():
    index = build_index("CD3", "CD3", "CD8")
    assert (index.find_column("CD8"), index.find_column("CD3", "FL2-A")) == (2, 1)
    with pytest.raises(HalxError, match=r"channel FL1-A.*channel FL2-A"):
        index.find_column("CD3")


def test_a_channel_may_be_given_any_name_but_not_another_channels():
    assert build_index("", "CD4").find_column("CD3", "FL1-A") == 0
    with pytest.raises(HalxError, match=r'pinned to "CD4".*on "CD3"'):
        build_index("CD4", "CD3").find_column("CD3", "FL1-A")


def test_a_missing_marker_gets_the_closest_names():
    with pytest.raises(HalxError, match=r'Closest: "141Pr_CD45RA" \(channel FL2-A\)'):
        build_index("CD3", "141Pr_CD45RA").find_column("CD45RO")


@pytest.mark.parametrize("name", ["141Pr_CD196_CCR6", "CD196", "CD196 BV421", "ccr6-PE"])
def test_an_antigen_is_found_under_its_other_names(name):
    assert build_index("CD3", name).find_column("CCR6") == 1
