import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from halx.errors import HalxError
from halx.io.events import open_events


def open_csv_content(tmp_path, content, name="a.csv"):
    """Write the text or bytes `content` to the file `name` in `tmp_path`, and open its events."""
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_events(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        "CD3,CD4\n1.5,-2\n3,4e2\n",
        '"","CD3","CD4"\n"1",1.5,-2\n"2",3,400\n',
        '"CD3" "CD4"\n"1" 1.5 -2\n"2" 3 400\n'.replace(" ", "\t"),
        "CD3;CD4\r\n1,5;-2\r\n3;400\r\n",
        "CD3\tCD4\r1,5\t-2\r3\t400",
        "\ufeffRun 7, exported 2024\n\nCD3, CD4\n\n1.5, -2\n,\n3, 400\n\n",
        "Events,,\n,,\nCD3,CD4,\n1.5,-2,\n3,400,\n",
        "CD3\tCD4\r\n1.5\t-2\r\n3\t400\r\n".encode("utf-16"),
        gzip.compress(b"CD3,CD4\n1.5,-2\n3,400\n"),
    ],
    ids=range(9),
)
def test_every_csv_dialect_gives_the_same_events(tmp_path, content):
    event_file = open_csv_content(tmp_path, content)
    assert (event_file.channels, event_file.n_events) == (["CD3", "CD4"], 2)
    assert_array_equal(event_file.read_events(), [[1.5, -2], [3, 400]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_of_many_batches_agrees_with_pandas(tmp_path, encoding):
    values = np.random.default_rng(0).normal(size=(30_000, 2))
    pd.DataFrame(values, columns=["TCRγδ", "CD4"]).to_csv(tmp_path / "a.csv", encoding=encoding)
    event_file = open_events(tmp_path / "a.csv")
    assert event_file.channels == ["TCRγδ", "CD4"]
    assert_array_equal(event_file.read_events(np.array([0, 7, 29_999]), [1, 0]), values[[0, 7, 29_999], ::-1])


def test_missing_values_are_nan_and_text_raises_only_when_its_column_is_read(tmp_path):
    event_file = open_csv_content(tmp_path, "CD3,CD4\n1,2\nNA,oops\n,4\n")
    assert_array_equal(event_file.read_events(columns=[0]), [[1], [np.nan], [np.nan]])
    with pytest.raises(HalxError, match=r'column "CD4" holds "oops" \(event 2\)'):
        event_file.read_events()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n", "no row of channel names"),
        ("CD3,CD4\n", "no row of channel names"),
        ("CD3,CD4\n1,2\n3\n", "one value per column"),
        ('CD3,CD4\n"1,200",2\n', '"1,200"'),
        ("CD3;CD4\n1.200;2\n1,5;2\n", '"1,5"'),
        (b"\x00\x01\x02\xff" * 9, "not text"),
    ],
)
def test_an_ambiguous_or_malformed_file_is_rejected(tmp_path, content, message):
    with pytest.raises(HalxError, match=message):
        open_csv_content(tmp_path, content).read_events()


def test_flowjo_headers_give_channel_and_marker(tmp_path):
    event_file = open_csv_content(tmp_path, "FSC-A,Comp-FITC-A :: CD3\n1,2\n")
    assert (event_file.channels, event_file.markers) == (["FSC-A", "Comp-FITC-A"], ["", "CD3"])
