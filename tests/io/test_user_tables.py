import openpyxl
import pytest

from halx.errors import HalxError
from halx.io.tables import write_table
from halx.io.user_tables import read_table

EXPECTED_ROWS = [
    {"sample": "001", "file": "é™.fcs", "group": "NA"},
    {"sample": "a, b", "file": "b.fcs", "group": "x"},
]
TSV = "sample\tfile\tgroup\n001\té™.fcs\tNA\na, b\tb.fcs\tx\n"


def read_table_content(tmp_path, content):
    """Write the text or bytes `content` to a file in `tmp_path`, and read it with a sample sheet's columns."""
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(
        tmp_path / "t.csv", ["sample", "file"], ["group", "batch", "subject"], {"file_name": "file"}
    )


@pytest.mark.parametrize(
    "content",
    [
        TSV,
        TSV.replace("a, b", '"a, b"').replace("\t", ","),
        TSV.replace("\t", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        TSV.replace("\n", "\r").encode("cp1252"),
        TSV.encode("utf-16"),
        "My study; sample list, 2024\n\n" + TSV.replace("\n", "\n\t\t\n\n"),
        TSV.replace("sample\tfile\tgroup", " SAMPLE \tFile Name\tGroup\tbatch\t"),
        "".join(f"\t{line}\n" for line in TSV.splitlines()),
        TSV + "sample\tfile\tgroup\n",
    ],
    ids=range(9),
)
def test_every_spreadsheet_dialect_gives_the_same_rows(tmp_path, content):
    assert read_table_content(tmp_path, content) == EXPECTED_ROWS


def test_xlsx_gives_the_displayed_values_and_their_row_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Study"], [], ["Sample", "File", "Group"], [1, "é™.fcs", "NA"], [], ["a, b", "b.fcs", "x"]):
        workbook.active.append(row)
    workbook.active["A4"].number_format = "000"
    workbook.save(tmp_path / "t.xlsx")
    rows = read_table_content(tmp_path, (tmp_path / "t.xlsx").read_bytes())
    assert (rows, [row.row_number for row in rows]) == (EXPECTED_ROWS, [4, 6])


@pytest.mark.parametrize("column_name", ["gruop", "grup", "groups", "Grouo", "roup"])
def test_a_misspelt_column_is_rejected_with_the_expected_name(tmp_path, column_name):
    with pytest.raises(
        HalxError, match=f'row 1: column "{column_name.lower()}" looks like a misspelt "group"'
    ):
        read_table_content(tmp_path, f"sample,file,{column_name}\na,b,c\n")


@pytest.mark.parametrize("column_name", ["match", "subgroup", "grade", "subset", "age, years"])
def test_unknown_columns_are_retained(tmp_path, column_name):
    assert (
        read_table_content(tmp_path, f"sample\tfile\t{column_name}\na\tb\tc\n")[0][
            column_name.replace(" ", "_")
        ]
        == "c"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nsmaple,file\na,b\n", 'row 2: there is no column "sample". Closest: "smaple"'),
        ("sample,file,File\na,b,c\n", '"file" appears twice'),
        ("sample,file\na,b,c\n", "row 2: has 3 cells"),
        ('sample,file,note\na,b,"open\nc,d,e\n', "unclosed quote"),
        ("\n", "is empty"),
        (b"PK\x03\x04 broken", "xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "not text"),
        ("sample,file\n" + "a" * 2**24, "limit"),
    ],
    ids=range(8),
)
def test_a_malformed_table_is_rejected_with_the_cause(tmp_path, content, message):
    with pytest.raises(HalxError, match=message):
        read_table_content(tmp_path, content)


def test_a_table_that_halx_wrote_reads_back_without_its_apostrophes(tmp_path):
    write_table(tmp_path / "w.tsv", {"sample": ["=1+1", "007"], "file": ["@a", "-b"]})
    assert read_table_content(tmp_path, (tmp_path / "w.tsv").read_bytes()) == [
        {"sample": "=1+1", "file": "@a"},
        {"sample": "007", "file": "-b"},
    ]


@pytest.mark.parametrize("name", ["IFNγ", "CD3ε", "β2m", "Alexa Fluor™ 488", "Müller"])
def test_greek_letters_and_signs_are_decoded_as_utf8(tmp_path, name):
    assert read_table_content(tmp_path, TSV.replace("é™", name))[0]["file"] == f"{name}.fcs"
