"""A process that has imported what the jobs need, and forks one copy of itself for each job.

Most of a usual run would otherwise go on importing pandas, Numba and Matplotlib forty times over. Between
requests it preloads modules, while Snakemake's start and the first jobs leave a core idle. The fork server of
`multiprocessing` cannot do that: it imports one fixed list, and no job starts until it has.
"""

import ast
import atexit
import ctypes
import gc
import logging
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

CAN_FORK = sys.platform == "linux"  # on macOS, forking is unsafe once the system's frameworks are loaded
# Between them, these load every library that a usual run needs.
PRELOADED_MODULES = (
    "snakemake.iocontainers",
    "halx.preprocessing.ingest",
    "halx.populations.labelling.cell_types",
    "scipy.cluster.hierarchy",
    "halx.statistics.tables",
    "halx.plotting.figures.comparison",
    "matplotlib.backends.backend_pdf",
    "fontTools.subset",
    "halx.report.page",
)
# The package distributes its own work over a job's threads, in a way that cannot change a result.
SINGLE_THREAD_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
# glibc would return each block's arrays to the system, and a tenth of a run would go on page faults.
MALLOC_TUNABLES = {"hugetlb": 1, "mmap_threshold": 2**25, "trim_threshold": 2**28, "top_pad": 2**24}
PR_SET_PDEATHSIG = 1  # from <sys/prctl.h>


@dataclass(frozen=True)
class ScriptRequest:
    """A `script` to run in `directory`, with `environment` added, and `pickled_job` as its global `snakemake`."""

    script: Path
    directory: Path
    environment: dict[str, str]
    pickled_job: bytes


class ForkServer:
    """Starts the server. It and its jobs end with this process, however that ends."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._control_socket, server_socket = socket.socketpair()
        program = (
            f"import sys; sys.path += {sys.path!r}; "
            f"from {__name__} import serve_requests; serve_requests({server_socket.fileno()})"
        )
        tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC_TUNABLES.items())
        environment = {"GLIBC_TUNABLES": tunables} | os.environ | SINGLE_THREAD_ENVIRONMENT
        with server_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program], pass_fds=[server_socket.fileno()], env=environment
            )
        atexit.register(self.stop)

    def run_script(self, request: ScriptRequest) -> None:
        """Run the `request` in a forked process, and raise CalledProcessError if it fails or is killed."""
        client_socket, job_socket = socket.socketpair()
        with client_socket:
            with job_socket, self._lock:
                socket.send_fds(self._control_socket, [b"."], [job_socket.fileno()])
            client_socket.sendall(pickle.dumps(request))
            if exit_status := int(client_socket.recv(1) or 1):
                raise subprocess.CalledProcessError(exit_status, request.script)

    def stop(self) -> None:
        """Kill the server, and with it every job."""
        self._process.kill()


@cache
def get_fork_server() -> ForkServer:
    """Return this process's server, starting it at the first call."""
    return ForkServer()


def stop_fork_server() -> None:
    """Kill this process's server and its jobs, if it has been started."""
    if get_fork_server.cache_info().currsize:
        get_fork_server().stop()
        get_fork_server.cache_clear()


def serve_requests(control_descriptor: int) -> None:
    """Fork a job for each socket that arrives on `control_descriptor`, until the client closes it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()
    control_socket = socket.socket(fileno=control_descriptor)
    preload_steps = (step for name in PRELOADED_MODULES for step in _iter_imports(f"import {name}"))
    while True:
        while not select.select([control_socket], [], [], 0)[0] and next(preload_steps, False):
            pass
        descriptors = socket.recv_fds(control_socket, 1, 1)[1]
        if not descriptors:
            return
        with socket.socket(fileno=descriptors[0]) as job_socket:
            request: ScriptRequest = pickle.load(job_socket.makefile("rb"))
            all(_iter_imports(request.script.read_text(encoding="utf-8")))
            gc.freeze()
            if not os.fork():
                control_socket.close()
                try:
                    job_socket.sendall(b"0" if _run_script(request) else b"1")
                finally:
                    os._exit(0)


def _iter_imports(source: str) -> Iterator[bool]:
    """Execute the top-level imports of `source`, yielding after each. If one fails, the job will report it."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            with suppress(Exception):
                exec(ast.unparse(node), {})
            yield True
    if "numba" in sys.modules:
        from halx.numerics.kernels import initialise_runtime

        initialise_runtime()
        yield True


def _run_script(request: ScriptRequest) -> bool:
    """Run the `request` in this process, and return whether it succeeded."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.enable()
    os.chdir(request.directory)
    os.environ.update(request.environment)
    try:
        runpy.run_path(str(request.script), {"snakemake": pickle.loads(request.pickled_job)}, "__main__")
    except SystemExit as exit_request:
        return not exit_request.code
    except Exception:
        traceback.print_exc()
        return False
    finally:
        logging.shutdown()
        sys.stdout.flush()
        sys.stderr.flush()
    return True
