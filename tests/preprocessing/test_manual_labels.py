import numpy as np
import pytest

from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.preprocessing.manual_labels import read_manual_labels
from tests.fcs_files import write_fcs


def read_label_names(sample):
    """Return the population name of each event of `sample`, or None if it is ungated."""
    codes, names = read_manual_labels(sample)
    assert codes.dtype == np.int16
    assert set(codes) - {0} == set(range(1, len(names) + 1))
    return [names[code - 1] if code else None for code in codes]


def parse_label_text(tmp_path, text):
    """Return the names that a label file containing `text` gives to a sample of four events."""
    (tmp_path / "labels.csv").write_text(text)
    return read_label_names(Sample("a", write_fcs(tmp_path / "a.fcs"), tmp_path / "labels.csv"))


def test_a_label_has_one_name_in_a_channel_a_column_and_a_file(tmp_path):
    fcs_path = write_fcs(tmp_path / "b.fcs", np.array([[10, np.nan, 2, 0]]).T, None, ["label"])
    (tmp_path / "c.csv").write_text("CD3,Label\n1,10.0\n1,NA\n1,2\n1,0\n")
    expected = ["10", None, "2", None]
    assert (
        read_label_names(Sample("b", fcs_path))
        == read_label_names(Sample("c", tmp_path / "c.csv"))
        == expected
    )
    assert parse_label_text(tmp_path, "10\nNaN\n2\n0\n") == expected
    assert read_manual_labels(Sample("b", fcs_path))[1] == ["2", "10"]


@pytest.mark.parametrize(
    "text",
    [
        "3\n0\n1\n3\n",
        "label\r\n3\r\n0\r\n1\r\n3",
        "my gates\n3\n\n1\n3\n",
        "Gated in May\n\nlabel\n3\n\n0\n1\n3\n\n",
        '"","x"\n"1",3\n"2",NA\n"3",1\n"4",3\n',
        '"x"\n"1"\t3\n"2"\t0\n"3"\t1\n"4"\t3\n',
        '"x"\n"1" 3\n"2" 0\n"3" 1\n"4" 3\n',
        ";label\n1;3,0\n2;\n3;1,0\n4;3,0\n",
        "file,label,note\na,3,ok\na,0,ok\na,1\na,3,ok\n",
        ",0\n0,3\n1,0\n2,1\n3,3\n",
    ],
)
def test_label_files_as_programs_save_them_agree(tmp_path, text):
    assert parse_label_text(tmp_path, text) == ["3", None, "1", "3"]


@pytest.mark.parametrize("header", ["", "population\n", "FlowJo gate\n"])
def test_labels_may_be_names(tmp_path, header):
    text = header + "NK\nT, naive\nungated\nT, naive\n"
    assert parse_label_text(tmp_path, text) == ["NK", "T, naive", None, "T, naive"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n1\n", "3 labels but a.fcs has 4 events"),
        ("1\n2\n1\n2\n1\n", "5 labels"),
        ("gates\n1\n2\n1\n", "3 labels"),
        ("label\nT\nB\nT\n", "3 labels"),
        ("T\nB\nT\nB\nT\n", "5 labels"),
        ("1,5\n1,6\n2,5\n1,5\n", "several columns"),
        ("file,call\na,1\na,0\na,1\na,2\n", "several columns"),
        ("1,5,1\n2,6,1\n3,5,1\n4,5,1\n", "several columns"),
        ("2,5\n1,6\n3,5\n4,5\n", "several columns"),
        ("", "0 labels"),
    ],
)
def test_labels_that_may_not_correspond_to_the_events_are_rejected(tmp_path, text, message):
    with pytest.raises(HalxError, match=message):
        parse_label_text(tmp_path, text)


def test_a_continuous_channel_is_rejected_as_labels(tmp_path):
    with pytest.raises(HalxError, match="distinct labels"):
        read_manual_labels(Sample("a", write_fcs(tmp_path / "a.fcs", np.arange(3000.0)[:, None], ["label"])))


def test_public_labels_have_their_published_counts(data):
    codes, names = read_manual_labels(Sample("n", data / "nilsson" / "Nilsson_rare_notransform.fcs.gz"))
    assert (len(codes), codes.sum(), names) == (44_140, 358, ["1"])
