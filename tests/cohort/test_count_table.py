import math

import pytest

from halx.cohort.count_table import FractionMeasurement, read_count_table
from halx.errors import HalxError

EXPECTED = {
    "CD4 T": [FractionMeasurement("001", "Lyon", 0.25), FractionMeasurement("002", "Oslo", 0.5)],
    "NK": [FractionMeasurement("001", "Lyon", 0.0), FractionMeasurement("002", "Oslo", 0.1)],
}


def read_count_text(tmp_path, text):
    """Write `text` to a file in `tmp_path`, and read it as a count table."""
    (tmp_path / "counts.csv").write_text(text)
    return read_count_table(tmp_path / "counts.csv")


@pytest.mark.parametrize(
    "text",
    [
        "sample,subject,centre,replicate,events,CD4 T,NK\n1,001,Lyon,1,200,50,0\n2,002,Oslo,1,100,50,10\n",
        "Counts\n\nCenter;Subject;Total;CD4 T;NK;Operator\nLyon;001;200;50,0;0;Al\nOslo;002;100;50;10;Bo\n",
        "subject,centre,events,Population,Count\n001,Lyon,200,CD4 T,50\n001,Lyon,200,NK,0\n"
        "002,Oslo,100,CD4 T,50\n002,Oslo,100,NK,10\n",
    ],
)
def test_wide_and_long_tables_give_the_same_fractions(tmp_path, text):
    assert read_count_text(tmp_path, text) == EXPECTED


def test_a_missing_count_is_not_zero(tmp_path):
    assert math.isnan(
        read_count_text(tmp_path, "subject,centre,events,T\na,x,9,NA\nb,x,9,1\n")["T"][0].fraction
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,b,x,100,101", "has 101 cells, but events is 100"),
        ("2,b,x,100,12.5", "no count of cells"),
        ("2,b,x,100,12%", "not a number"),
        ("2,b,x,,5", "events must be"),
        ("2,,x,100,5", "subject is blank"),
        ("2,b,X,100,5", "Use one spelling"),
        ("2,b,x.,100,5", "Use one spelling"),
        ("1,a,x,100,5", "is repeated"),
    ],
)
def test_an_invalid_row_is_rejected_with_its_number(tmp_path, row, message):
    with pytest.raises(HalxError, match=f"3: .*{message}"):
        read_count_text(tmp_path, f"sample,subject,centre,events,T\n1,a,x,100,5\n{row}\n")
