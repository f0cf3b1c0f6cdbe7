"""The sample names of `halx predict`."""

from pathlib import Path

import pytest

from halx.cli.predict import build_sample_names


@pytest.mark.parametrize(
    ("paths", "expected_names"),
    [
        (["/home/user/a.fcs", "/mnt/b.fcs.gz"], ["a", "b"]),
        (["/home/user/a.fcs", "/home/user/a.csv"], ["a.fcs", "a.csv"]),
        (["/home/user/day1/a.fcs", "/mnt/day2/A.fcs", "/mnt/day2/b.fcs"], ["day1/a.fcs", "day2/A.fcs", "b"]),
        (["a.fcs", "old/a.fcs"], ["a.fcs", "old/a.fcs"]),
        (["data/a.fcs", "data/A.fcs"], ["data/a.fcs", "data/A.fcs"]),
    ],
)
def test_a_sample_name_has_only_the_directories_that_make_it_unique(paths, expected_names):
    assert build_sample_names([Path(path) for path in paths]) == expected_names
