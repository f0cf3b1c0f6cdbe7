"""A run's lease on a results directory. A job works, and commits its outputs, only while its own run holds it.

The lease is the directory .halx/runs/<run id>/, which holds the run's plan and its jobs' unfinished outputs. A
job learns the id from its environment, so one that outlives its run, or leaves a cluster's queue late, finds no
lease. Locks are `flock`s, which the system releases when their holder dies.
"""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import IO, Self

from halx.errors import HalxError, log_warning
from halx.pipeline.manifest import Manifest, read_json, write_json

RUN_ID_VARIABLE = "HALX_RUN_ID"
POLL_INTERVAL_SECONDS = 2.0


@dataclass(frozen=True)
class PlannedJob:
    """A job's keys, the names of the jobs that it reads from, and the top-level packages that its source imports."""

    key: str
    request_key: str
    dependencies: list[str]
    packages: list[str]


@contextmanager
def lock_results(manifest: Manifest) -> Iterator[None]:
    """Wait until no other run uses the manifest's results directory, and exclude others meanwhile."""
    manifest.private_directory.mkdir(parents=True, exist_ok=True)
    with (manifest.private_directory / "run_lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log_warning(f"Waiting for another run in {manifest.directory} to end.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Lease:
    """The lease of the run `run_id` on the results of `manifest`."""

    def __init__(self, manifest: Manifest, run_id: str) -> None:
        self._commit_lock_path = manifest.private_directory / "commit_lock"
        self._runs_directory = manifest.private_directory / "runs"
        self._plan_path = self._runs_directory / run_id / "plan"
        self._liveness_path = self._runs_directory / run_id / "liveness_lock"
        self._liveness_lock: IO[str] | None = None
        self.staging_directory = self._runs_directory / run_id / "staging"

    @classmethod
    def from_environment(cls, manifest: Manifest) -> Self:
        """Return the lease of the run that started this job."""
        if RUN_ID_VARIABLE not in os.environ:
            raise HalxError(
                f"{RUN_ID_VARIABLE} is not set. Use an executor that passes environment variables on."
            )
        return cls(manifest, os.environ[RUN_ID_VARIABLE])

    def revoke_all(self) -> None:
        """End every run's lease, once any commit in progress is complete, and delete their unfinished outputs."""
        with self._commit_lock_path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for plan_path in self._runs_directory.glob("*/plan"):
                plan_path.unlink()
        shutil.rmtree(self._runs_directory, ignore_errors=True)  # a job may write there until it notices

    def acquire(self, plan: Mapping[str, PlannedJob], has_local_jobs: bool) -> None:
        """Begin the lease, with the run's jobs by name. With `has_local_jobs`, they end when this process does."""
        write_json(self._plan_path, {name: asdict(job) for name, job in plan.items()})
        if has_local_jobs:
            self._liveness_lock = self._liveness_path.open("a")
            fcntl.flock(self._liveness_lock, fcntl.LOCK_EX)

    def stop_local_jobs(self) -> None:
        """Make the run's jobs on this machine exit."""
        if self._liveness_lock:
            self._liveness_lock.close()

    def read_plan(self) -> dict[str, PlannedJob]:
        """Return the run's jobs by name."""
        return {name: PlannedJob(**fields) for name, fields in read_json(self._plan_path).items()}

    @contextmanager
    def guard_writes(self) -> Iterator[None]:
        """Keep the lease from being revoked while a job writes to the results. Exit if it already has been."""
        with self._commit_lock_path.open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            if not self._plan_path.exists():
                os._exit(1)
            yield

    def start_watchdog(self) -> None:
        """Start a thread that ends this job's process when its run ends."""
        threading.Thread(target=self._exit_after_run, daemon=True).start()

    def _exit_after_run(self) -> None:
        """Block until the run has ended, then terminate this process with exit status 1."""
        # A cluster's run has no liveness lock, since locks need not be shared between nodes.
        with suppress(FileNotFoundError), self._liveness_path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            os._exit(1)
        while self._plan_path.exists():
            time.sleep(POLL_INTERVAL_SECONDS)
        os._exit(1)
