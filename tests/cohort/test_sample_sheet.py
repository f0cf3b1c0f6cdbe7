import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halx.cohort import sample_sheet
from halx.cohort.sample_sheet import Sample, make_sample_file_stem, read_samples
from halx.errors import HalxError


def read_sheet_text(tmp_path, text):
    """Read `text` as a sample sheet in `tmp_path`, beside the empty files fcs/a.fcs to fcs/e.fcs."""
    (tmp_path / "fcs").mkdir(exist_ok=True)
    for name in "abcde":
        (tmp_path / "fcs" / f"{name}.fcs").touch()
    (tmp_path / "samples.csv").write_text(text)
    return read_samples(tmp_path / "samples.csv")


def test_samples_are_sorted_and_paths_are_relative_to_the_sheet(tmp_path):
    rows = ["z,fcs\\b.fcs,case,,Leeds,40", "y,fcs/a.fcs,control,,York,"]
    header = "Sample,File,Group,batch,Center,Age\n"
    expected = [
        Sample("y", tmp_path / "fcs/a.fcs", None, {"group": "control", "centre": "York", "age": ""}),
        Sample("z", tmp_path / "fcs/b.fcs", None, {"group": "case", "centre": "Leeds", "age": "40"}),
    ]
    assert read_sheet_text(tmp_path, header + "\n".join(rows)) == expected
    assert read_sheet_text(tmp_path, header + "\n".join(rows[::-1])) == expected


def test_a_donor_column_gives_the_subject_unless_a_subject_column_exists(tmp_path):
    (without_subject,) = read_sheet_text(tmp_path, "sample,file,Patient ID\na,fcs/a.fcs,P1\n")
    (with_subject,) = read_sheet_text(tmp_path, "sample,file,donor,subject\na,fcs/a.fcs,P1,S1\n")
    assert (without_subject.columns, with_subject.columns["subject"]) == (
        {"patient_id": "P1", "subject": "P1"},
        "S1",
    )


def test_unusual_sample_names_remain_text(tmp_path):
    names = ["001", "NA", "a b/c", "=1+1", "<b>"]
    text = "sample,file\n" + "".join(
        f"{name},fcs/{letter}.fcs\n" for name, letter in zip(names, "abcde", strict=True)
    )
    assert [sample.name for sample in read_sheet_text(tmp_path, text)] == sorted(names)


def test_one_message_lists_every_problem_with_its_rows(tmp_path):
    text = "sample,file,group\nx,fcs/a.fcs,Case\nX,fcs/b.fcs,case\ny,fcs/cc.fcs,\nz,./fcs/a.fcs,case\n"
    with pytest.raises(HalxError) as error:
        read_sheet_text(tmp_path, text)
    expected = [
        "row 4: group is blank",
        'rows 2, 3: sample "x" is repeated',
        'rows 2, 3: group is written both "Case" and "case"',
        'rows 2, 5: file "fcs/a.fcs" is repeated',
        'row 4: there is no file .*cc.fcs". Closest: "c.fcs"',
    ]
    for line, pattern in zip(str(error.value).splitlines(), expected, strict=True):
        assert re.search("samples.csv, " + pattern, line)


def test_no_samples_or_too_many_are_rejected(tmp_path, monkeypatch):
    with pytest.raises(HalxError, match="no samples"):
        read_sheet_text(tmp_path, "sample,file\n")
    monkeypatch.setattr(sample_sheet, "MAX_SAMPLES", 1)
    with pytest.raises(HalxError, match="2 samples, above the limit"):
        read_sheet_text(tmp_path, "sample,file\na,a\nb,b\n")


@pytest.mark.parametrize("name", ["HD1", "Donor-3_a.v2", "001"])
def test_a_safe_name_is_used_as_the_file_stem(name):
    assert make_sample_file_stem(name) == name


@settings(deadline=None, derandomize=True, database=None)
@given(st.text("aB1 /._-{é", min_size=1) | st.just("a" * 300), st.text("aB1 /._-{é", min_size=1))
def test_file_stems_are_safe_and_distinct(name, other_name):
    stem = make_sample_file_stem(name)
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", stem)
    assert (stem == make_sample_file_stem(other_name)) == (name == other_name)
    # A sample that is named after another's generated stem gets a different stem.
    assert (make_sample_file_stem(stem) == stem) == (stem == name)


@pytest.mark.parametrize("missing", ["#N/A", "NA", "#REF!", "n/a"])
def test_a_missing_value_token_is_rejected_as_a_subject(tmp_path, missing):
    with pytest.raises(HalxError, match=f"row 3: subject.*{missing}"):
        read_sheet_text(tmp_path, f"sample,file,subject\na,fcs/a.fcs,p1\nb,fcs/b.fcs,{missing}\n")


def test_a_formula_with_no_stored_value_is_reported(tmp_path):
    read_sheet_text(tmp_path, "sample,file\na,fcs/a.fcs\n")
    workbook = openpyxl.Workbook()
    for row in (["sample", "file", "subject"], ["a", "fcs/a.fcs", "=A2"], ["b", "fcs/b.fcs", "=A3"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "samples.xlsx")
    with pytest.raises(HalxError, match=r"row 2: subject.*formula"):
        read_samples(tmp_path / "samples.xlsx")


def test_a_file_under_two_paths_is_one_file(tmp_path):
    read_sheet_text(tmp_path, "sample,file\na,fcs/a.fcs\n")
    (tmp_path / "link.fcs").hardlink_to(tmp_path / "fcs" / "a.fcs")
    with pytest.raises(HalxError, match=r"rows 2, 3: file.*is repeated"):
        read_sheet_text(tmp_path, "sample,file\na,fcs/a.fcs\nb,link.fcs\n")


def test_composed_and_decomposed_letters_are_one_group(tmp_path):
    samples = read_sheet_text(
        tmp_path, "sample,file,group\na,fcs/a.fcs,trait\u00e9\nb,fcs/b.fcs,traite\u0301\n"
    )
    assert {sample.columns["group"] for sample in samples} == {"trait\u00e9"}
