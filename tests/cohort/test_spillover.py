import pytest
from numpy.testing import assert_allclose

from halx.cohort.spillover import read_spillover
from halx.errors import HalxError


def read_spillover_text(tmp_path, text):
    """Write `text` to a file in `tmp_path`, and read it as a spillover matrix."""
    (tmp_path / "spill.csv").write_text(text)
    return read_spillover(tmp_path / "spill.csv")


@pytest.mark.parametrize(
    "text",
    [
        "FITC-A,PE-A\n1,0.125\n-0.01,1\n",
        '"","FITC-A","PE-A"\n"FITC-A",1,0.125\n"PE-A",-0.01,1\n',
        "FITC-A\tPE-A\nFITC-A\t1\t0.125\nPE-A\t-0.01\t1\n",
        "Matrix of 3 May\n\nchannel;FITC-A;PE-A\nPE-A;-0,01;1\n;;\nFITC-A;1;0,125\n",
        ",FITC-A :: CD3,PE-A :: CD4\nFITC-A :: CD3,100,12.5\nPE-A :: CD4,-1,100\n",
        "FITC-A,PE-A,,Remarks\n-,-\n1,0.125,FITC-A,checked\n-0.01,1,PE-A,\n",
        ",FITC-A,PE-A\n0,1,0.125\n1,-0.01,1\n",
        "FITC-A,PE-A,\n100%,12.5%,\n-1%,100%,\n",
    ],
)
def test_every_table_layout_gives_the_same_matrix(tmp_path, text):
    spillover = read_spillover_text(tmp_path, text)
    assert spillover.channels == ("FITC-A", "PE-A")
    assert_allclose(spillover.matrix, [[1, 0.125], [-0.01, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0.1\n0,1\n", "row of channel names"),
        ("A,B,C\n1,0.1,0\n0,1,0\n", "square"),
        ("A,B\n1,x\n0,1\n", 'row 2: "x" is not a number'),
        ("A,B\n1.02,-0.2\n-0.1,1.02\n", "not its inverse"),
    ],
)
def test_an_invalid_spillover_matrix_is_rejected(tmp_path, text, message):
    with pytest.raises(HalxError, match=message):
        read_spillover_text(tmp_path, text)
