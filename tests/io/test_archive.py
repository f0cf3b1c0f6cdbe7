import numpy as np
import pytest

from halx.errors import HalxError
from halx.io.archive import read_archive, write_archive
from halx.io.atomic import write_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_numpy_opens_an_archive_without_pickle(tmp_path):
    write_archive(tmp_path / "a.npz", {}, {"leaf": np.arange(3)})
    assert np.load(tmp_path / "a.npz", allow_pickle=False)["leaf"].tolist() == [0, 1, 2]


def test_an_archive_with_any_byte_corrupted_is_rejected_or_read_correctly(tmp_path):
    path = tmp_path / "a.npz"
    write_archive(path, {"seed": 1}, {"leaf": np.arange(3)})
    content = path.read_bytes()
    rejected_count = 0
    for offset in range(len(content)):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :])
        try:
            metadata, arrays = read_archive(path)
        except HalxError:
            rejected_count += 1
        else:
            assert metadata == {"seed": 1}
            assert [values.tolist() for values in arrays.values()] in ([[0, 1, 2]], [])
    assert rejected_count > len(content) / 2
