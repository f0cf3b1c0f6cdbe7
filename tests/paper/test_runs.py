"""Caps and peers, tried on a mock of PARC that this test writes."""

import subprocess
import sys

import numpy as np
import pytest

from halx.errors import HalxError
from halx.io.archive import read_archive, write_archive
from halx.io.tables import read_result
from halx.locations import WORKFLOW_ROOT
from workflow.paper.analyses.subprocess_runs import run_peer, time_method

MOCK_PARC_SOURCE = """
import time

class PARC:
    def __init__(self, cells, **options):
        self.labels = (cells[:, 0] > 0).astype(int)

    def run_PARC(self):
        print("progress, which is not JSON")
        if len(self.labels) == 3000:
            {statement}
"""


@pytest.fixture
def mock_parc(tmp_path, monkeypatch):
    """Return a function that writes a mock PARC, which executes `statement` when it gets 3,000 cells."""
    monkeypatch.setenv("HALX_PEERS_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda statement="pass": (tmp_path / "parc.py").write_text(
        MOCK_PARC_SOURCE.format(statement=statement)
    )


def time_mock_parc(directory, **caps):
    """Time the mock on three sizes within `caps`, and return the table of times."""
    arguments = {"method": "PARC", "options": {}, "is_downsampled": False, "seed": 0}
    time_method(
        directory / "times.tsv", [4000, 2000, 3000], **{"cap_seconds": 60, "cap_gb": 8} | caps, **arguments
    )
    return read_result(directory / "times.tsv")


@pytest.mark.parametrize(
    ("statement", "caps", "outcome"),
    [
        ("while True: pass", {"cap_seconds": 1}, "time cap"),
        ("buffer = b'x' * 400_000_000; time.sleep(30)", {"cap_gb": 0.3}, "memory cap"),
    ],
)
def test_a_hit_cap_is_recorded_as_such_and_larger_sizes_are_not_tried(
    mock_parc, tmp_path, statement, caps, outcome
):
    mock_parc(statement)
    table = time_mock_parc(tmp_path, **caps)
    assert table.cells.tolist() == [2000, 3000, 4000]
    assert table.outcome.tolist() == ["finished", outcome, "not tried"]
    assert table.cpu_seconds.notna().tolist() == [True, False, False]


def test_waiting_counts_as_wall_time_but_not_toward_the_cap(mock_parc, tmp_path):
    mock_parc("time.sleep(1.2)")
    row = time_mock_parc(tmp_path, cap_seconds=1).iloc[1]
    assert row.outcome == "finished"
    assert row.cpu_seconds < 1 < row.wall_seconds


def test_a_crash_is_an_error_and_not_a_cap(mock_parc, tmp_path):
    mock_parc("raise RuntimeError('no graph')")
    with pytest.raises(HalxError, match=r"PARC failed .*: RuntimeError: no graph"):
        time_mock_parc(tmp_path)
    assert not (tmp_path / "times.tsv").exists()


def test_a_peer_labels_each_samples_own_cells(mock_parc, tmp_path):
    mock_parc()
    cells = {"a/cells": np.array([[1.0], [-1.0]]), "b/cells": np.array([[-1.0], [-1.0], [2.0]])}
    write_archive(tmp_path / "cells.npz", {"samples": ["a", "b"]}, cells)
    run_peer(tmp_path / "labels.npz", "PARC", {"PARC": {}}, tmp_path / "cells.npz", 0)
    labels = read_archive(tmp_path / "labels.npz")[1]
    assert {key: values.tolist() for key, values in labels.items()} == {"a/PARC": [1, 0], "b/PARC": [0, 0, 1]}


def test_modules_that_run_on_python_311_do_not_import_halx():
    program = "import sys, benchmarks.peers, workflow.paper.analyses.worker; assert 'halx' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], cwd=WORKFLOW_ROOT, check=True)


@pytest.mark.parametrize("configured_python", ["", "absent/python"])
def test_without_the_peers_the_error_says_how_to_get_them(tmp_path, monkeypatch, configured_python):
    monkeypatch.setenv("HALX_PEERS_PYTHON", configured_python)
    with pytest.raises(HalxError, match=r"--sdm conda.*envs/peers\.yaml.*HALX_PEERS_PYTHON"):
        time_mock_parc(tmp_path)
