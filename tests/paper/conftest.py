import os
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml
from flowio import create_fcs

from halx.locations import WORKFLOW_ROOT


@dataclass
class Server:
    """The state of a loopback server of `files`, by URL path. It truncates the first `truncation_count` downloads."""

    url: str = ""
    files: dict = field(default_factory=dict)
    truncation_count: int = 0
    requests: list = field(default_factory=list)

    def serve_all_pinned_paths(self):
        """Serve an empty file at the URL path of each pinned file."""
        rows = (WORKFLOW_ROOT / "resources/downloads.tsv").read_text().splitlines()[1:]
        self.files = {urlsplit(row.split()[-1]).path: b"" for row in rows}


@pytest.fixture
def server():
    """Run a loopback HTTP server, and yield its `Server` state."""
    state = Server()

    class Handler(BaseHTTPRequestHandler):
        """A request handler that serves `state.files` and records requests in `state.requests`."""

        def do_HEAD(self):
            """Record the request and send the headers, with status 404 for an unknown path."""
            state.requests.append((self.command, self.path))
            self.send_response(200 if self.path in state.files else 404)
            self.send_header("Content-Length", len(state.files.get(self.path, b"")))
            self.end_headers()

        def do_GET(self):
            """Send the file, or its first half while `state.truncation_count` is positive."""
            self.do_HEAD()
            body = state.files.get(self.path, b"")
            self.wfile.write(body[: len(body) // 2] if state.truncation_count > 0 else body)
            state.truncation_count -= 1

        def log_message(self, *_):
            """Suppress the request log."""
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{http_server.server_port}"
        yield state
        http_server.shutdown()


@pytest.fixture
def closed_port_url():
    """Yield the URL of a loopback port that this test has bound, and on which nothing listens."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture(autouse=True)
def disable_loopback_proxy(monkeypatch):
    """Exclude 127.0.0.1 from any configured HTTP proxy."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def run_snakemake():
    """Return a function that runs the workflow in a directory and returns its output.

    It requires local `data` or a loopback mirror, so that no test can reach the real host.
    """

    def run_workflow(directory, *arguments, data=None, check=True, reduced=False, **paper_config):
        """Run Snakemake with `arguments` in `directory`; assert success equals `check`; return its output."""
        assert data or paper_config["mirror"].startswith("http://127.0.0.1:")
        (directory / "my.yaml").write_text(yaml.safe_dump({"paper": paper_config}))
        config_paths = [WORKFLOW_ROOT / "config/paper_reduced.yaml"] if reduced else []
        config_paths.append(directory / "my.yaml")
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HALX_")}
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            WORKFLOW_ROOT / "Snakefile",
            "-c",
            "2",
            *arguments,
        ]
        process = subprocess.run(
            [*command, "--configfile", *config_paths],
            cwd=directory,
            env=environment | ({"HALX_DATA": str(data)} if data else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (process.returncode == 0) == check, process.stdout[-4000:]
        return process.stdout

    return run_workflow


@pytest.fixture(scope="session")
def write_levine():
    """Return a function that writes raw counts in a full Levine file's layout, and returns its values and
    labels.

    Four populations are well separated. They are sorted, and the ungated cells come last, labelled NaN.
    """

    def write_file(directory: Path, marker_count: int, population_size=150):
        """Write a simulated Levine file of `marker_count` markers in `directory`; return values and labels."""
        rng = np.random.default_rng(marker_count)
        labels = np.repeat([1, 2, 3, 4, np.nan], population_size)
        is_positive = np.arange(marker_count) % 5 == np.repeat(range(5), population_size)[:, None]
        values = 5 * np.sinh(4 * is_positive + rng.normal(0.5, 0.2, is_positive.shape))
        leading_channels = ["Time", "Cell_length", "DNA1", "DNA2"] if marker_count == 32 else []
        middle_channels = ["Viability", "file_number", "event_number"] if marker_count == 32 else []
        trailing_channels = ["individual"] if marker_count == 32 else []
        noise = [
            rng.uniform(0, 1e4, (len(labels), len(names)))
            for names in (leading_channels, middle_channels, trailing_channels)
        ]
        events = np.column_stack([noise[0], values, noise[1], labels, noise[2]]).astype(np.float32)
        path = directory / f"levine{marker_count}" / f"Levine_{marker_count}dim_notransform.fcs"
        path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            names = [
                *leading_channels,
                *(f"M{index}" for index in range(marker_count)),
                *middle_channels,
                "label",
                *trailing_channels,
            ]
            create_fcs(file, events.ravel(), names)
        return values, labels

    return write_file
