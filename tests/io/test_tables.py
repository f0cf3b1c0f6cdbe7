import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halx.io.tables import read_result, write_table


def test_formulas_get_an_apostrophe_but_numbers_and_signs_do_not(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+CD3", "-2+3", " =A1", "+", "++", "-", "CD3+"]
    write_table(tmp_path / "t.tsv", {"=name": texts, "n": [-1.5] * len(texts)})
    lines = (tmp_path / "t.tsv").read_text().splitlines()
    assert lines == [
        "'=name\tn",
        *(f"'{text}\t-1.5" for text in texts[:5]),
        *(f"{text}\t-1.5" for text in texts[5:]),
    ]


def test_each_column_is_read_with_its_declared_type_regardless_of_its_values(tmp_path):
    table = pd.DataFrame(
        {
            "sample": ["001", "2", "1e3"],
            "method": ["", "NA", "True"],
            "population": ["", "", ""],
            "parent": ["1", "2", "3"],
            "cells": [0.0, 1, 2**40],
            "fraction": [np.nan, 1e-300, 0.1 + 0.2],
            "fraction_of_parent": [np.nan] * 3,
        }
    )
    write_table(tmp_path / "any name.tsv", table)
    pd.testing.assert_frame_equal(read_result(tmp_path / "any name.tsv"), table, check_exact=True)


def test_a_table_without_rows_keeps_its_columns(tmp_path):
    write_table(tmp_path / "t.tsv", {"sample": [], "cells": np.zeros(0)})
    assert read_result(tmp_path / "t.tsv").to_dict("list") == {"sample": [], "cells": []}


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("01.e+-=@'\" \t\n\rNA<b>é", max_size=5), min_size=1, max_size=4), st.booleans())
def test_any_text_round_trips(tmp_path_factory, texts, is_only_column):
    path = tmp_path_factory.getbasetemp() / "texts.tsv"
    columns = {"name": texts} | ({} if is_only_column else {"n": list(range(len(texts)))})
    write_table(path, columns)
    assert read_result(path).to_dict("list") == columns


def test_a_failed_write_leaves_the_old_table(tmp_path):
    write_table(tmp_path / "t.tsv", {"a": [1]})
    with pytest.raises(ValueError, match="shorter"):
        write_table(tmp_path / "t.tsv", {"a": [1, 2], "b": [1]})
    assert (tmp_path / "t.tsv").read_text() == "a\n1\n"
