from halx.cohort.label_names import read_label_names


def test_numeric_labels_are_normalised_from_any_number_format(tmp_path):
    path = tmp_path / "names.csv"
    path.write_text("label;population\n1.0E+01;NK\xa0cells\n2,0;T\n\uff11;B\n", "utf-8")
    assert read_label_names(path) == {"10": "NK cells", "2": "T", "1": "B"}
