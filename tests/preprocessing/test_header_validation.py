import subprocess
import sys

import pytest

from halx.cohort.panel import Marker
from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.preprocessing.header_validation import validate_headers
from halx.preprocessing.preparation import Preparation
from tests.fcs_files import DEFAULT_EVENTS, write_fcs


def test_one_error_lists_every_file_with_each_problem(tmp_path):
    files = [
        write_fcs(tmp_path / "good.fcs"),
        write_fcs(tmp_path / "a.fcs", markers=["CD3", "CD4", "CD8a"]),
        write_fcs(tmp_path / "b.fcs", markers=["CD8a", "CD4", "CD3"], channels=["FL3-A", "FL2-A", "FL1-A"]),
        write_fcs(tmp_path / "empty.fcs", DEFAULT_EVENTS[:0]),
        write_fcs(tmp_path / "short.fcs", keywords={"$TOT": 5}),
    ]
    with pytest.raises(HalxError) as error:
        validate_headers(
            [Sample(file.stem, file) for file in files], Preparation((Marker("CD3"), Marker("CD8")))
        )
    truncated_message, missing_marker_message, empty_file_message = str(error.value).splitlines()
    assert "short.fcs: $TOT gives 5" in truncated_message
    assert missing_marker_message.startswith(
        'a.fcs, b.fcs: marker "CD8" is missing. Closest: "CD8a" (channel FL3-A)'
    )
    assert empty_file_message.startswith("empty.fcs: there are 0 events")


def test_two_markers_may_not_be_one_channel(tmp_path):
    with pytest.raises(HalxError, match='"CD3" and "FL1-A" are both'):
        validate_headers(
            [Sample("a", write_fcs(tmp_path / "a.fcs"))], Preparation((Marker("CD3"), Marker("FL1-A")))
        )


def test_further_data_sets_give_a_warning(tmp_path):
    sample = Sample("a", write_fcs(tmp_path / "a.lmd", keywords={"$NEXTDATA": 999}))
    (warning,) = validate_headers([sample], Preparation((Marker("CD3"),)))
    assert "a.lmd holds more than one data set" in warning


def test_a_cohort_is_checked_without_numpy(tmp_path):
    write_fcs(tmp_path / "a.fcs")
    tables = {
        "b.csv": "CD3,CD4\n1,2",
        "s.csv": "sample,file\na,a.fcs\nb,b.csv",
        "p.csv": "marker\nCD3",
        "m.csv": "CD3,CD4\n1,.1\n0,1",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    program = """
import sys; sys.modules["numpy"] = None
from halx.preprocessing import header_validation, preparation
from halx.cohort import panel, sample_sheet
config = {"compensation": "m.csv", "pregates": [{"gate": "dead", "channel": "CD4"}]}
prepared = preparation.Preparation.from_config(panel.read_panel("p.csv"), config)
print(header_validation.validate_headers(sample_sheet.read_samples("s.csv"), prepared))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "[]\n"
