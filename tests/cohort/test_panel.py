import pytest

from halx.cohort.panel import Marker, read_panel
from halx.errors import HalxError


def read_panel_text(tmp_path, text):
    """Write `text` to a file in `tmp_path`, and read it as a panel."""
    (tmp_path / "panel.csv").write_text(text)
    return read_panel(tmp_path / "panel.csv")


def test_a_list_of_names_is_a_mass_cytometry_panel(tmp_path):
    assert read_panel_text(tmp_path, "marker\nCD3\nHLA-DR\n") == [
        Marker(name, "", "type", "arcsinh", 5) for name in ("CD3", "HLA-DR")
    ]


def test_each_marker_has_a_role_transform_and_parameters(tmp_path):
    text = "Marker;Channel;Role;Transform;Cofactor;logicle_w\n"
    text += "CD3;FL1;TYPE;Arcsinh;2,5;\npS6;;state;logicle;NA;1\nDNA;;ignore;;;\n"
    assert read_panel_text(tmp_path, text) == [
        Marker("CD3", "FL1", "type", "arcsinh", 2.5),
        Marker("pS6", "", "state", "logicle", logicle_w=1),
        Marker("DNA", "", "ignore", "none"),
    ]


def test_a_catalyst_panel_is_read_unmodified(tmp_path):
    markers = read_panel_text(
        tmp_path, "fcs_colname,antigen,marker_class\nY89Di,CD45,type\nIr191Di,DNA,none\n"
    )
    assert [(marker.name, marker.channel, marker.role) for marker in markers] == [
        ("CD45", "Y89Di", "type"),
        ("DNA", "Ir191Di", "ignore"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("marker,role\nCD3,state\n", 'no marker has the role "type"'),
        ("marker,role\nCD3,tpye\n", 'row 2: role is "tpye".*Closest: "type"'),
        ("marker,role\nCD3,type\nCD4,\n", 'row 3: role is ""'),
        ("marker\nCD3\nCD4\nCD3\n", 'rows 2, 4: marker "CD3" is repeated'),
        ("marker,transform\nCD3,log\n", 'transform is "log"'),
        ("marker,cofactor\nCD3,0\n", "cofactor is 0"),
        ("marker\tcofactor\nCD3\t6,000\n", "could be 6000 or 6;"),
        ("marker;cofactor\nCD3;6.000\n", "could be 6000 or 6;"),
        ("marker,cofactor\nCD3,150\nCD4,\n", "row 3: cofactor is blank"),
        ("marker,cofacter\nCD3,150\n", 'misspelt "cofactor"'),
    ],
)
def test_an_invalid_panel_is_rejected_with_row_and_cause(tmp_path, text, message):
    with pytest.raises(HalxError, match=message):
        read_panel_text(tmp_path, text)
