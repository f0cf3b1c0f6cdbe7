import subprocess

import pytest

from halx.errors import HalxError
from workflow.paper.download import download_file
from workflow.paper.registry import compute_git_blob_hash

BODY = bytes(range(256)) * 400


@pytest.fixture
def url_and_checksum(server, monkeypatch):
    """Serve `BODY`, and return its URL and the blob hash that git computes for it."""
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    server.files["/cells.fcs"] = BODY
    process = subprocess.run(["git", "hash-object", "--stdin"], input=BODY, capture_output=True, check=True)
    return f"{server.url}/cells.fcs", process.stdout.decode().strip()


def test_a_download_is_verified_against_gits_own_checksum_and_shows_progress(
    url_and_checksum, tmp_path, capsys
):
    download_file(*url_and_checksum, tmp_path / "cells.fcs")
    assert (tmp_path / "cells.fcs").read_bytes() == BODY
    assert compute_git_blob_hash(tmp_path / "cells.fcs") == url_and_checksum[1]
    assert "100%" in capsys.readouterr().err


def test_a_truncated_download_is_retried(url_and_checksum, server, tmp_path):
    server.truncation_count = 2
    download_file(*url_and_checksum, tmp_path / "cells.fcs")
    assert (tmp_path / "cells.fcs").read_bytes() == BODY
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"truncation_count": 99}, "Connection broken"),
        ({"files": {"/cells.fcs": BODY[::-1]}}, "checksum is"),
        ({"files": {}}, "404"),
    ],
)
def test_a_failed_download_names_its_cause_and_leaves_no_file(
    url_and_checksum, server, tmp_path, fault, cause
):
    vars(server).update(fault)
    with pytest.raises(HalxError, match=f"cells.fcs could not be downloaded in 4 attempts: .*{cause}"):
        download_file(*url_and_checksum, tmp_path / "cells.fcs")
    assert not list(tmp_path.iterdir())


def test_an_intact_copy_is_reused_and_a_corrupt_one_replaced(url_and_checksum, server, tmp_path):
    path = tmp_path / "cells.fcs"
    path.write_bytes(BODY)
    download_file(*url_and_checksum, path)
    assert not server.requests
    path.write_bytes(BODY[:-1])
    download_file(*url_and_checksum, path)
    assert path.read_bytes() == BODY
