"""One run of the workflow over one or more studies, from its validation to the notes that it prints."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from halx.errors import HalxError
from halx.pipeline.digests import DigestCache
from halx.pipeline.job import ERROR_PREFIX, NOTE_PREFIX
from halx.pipeline.job_graph import Job, JobGraph, JobSpec
from halx.pipeline.lease import RUN_ID_VARIABLE, Lease
from halx.pipeline.study import Study, StudyUpdate, read_local_state

CLOCK_TOLERANCE_SECONDS = 1

user_logger = logging.getLogger("halx.note")


class Run:
    """Finds which of the `studies`' jobs are stale, and validates the run. It deletes nothing before `start`."""

    def __init__(self, studies: Sequence[Study], find_spec: Callable[[Path], JobSpec | None]) -> None:
        self._digests = DigestCache(read_local_state(studies[0].directory).digests)
        graph = JobGraph(find_spec, self._digests)
        for study in studies:
            for target in study.targets:
                graph.add_producer(Path(target))
        input_digests = {path.resolve(): digest for path, digest in graph.input_digests.items()}
        jobs_by_log_directory: dict[Path, list[Job]] = {study.directory / "logs": [] for study in studies}
        for job in graph.jobs:
            directories = jobs_by_log_directory.keys() & job.spec.log_path.parents
            if not directories:
                raise HalxError(
                    f"{job.spec.log_path} is outside {studies[0].directory}. Import halx's rules without `prefix` "
                    "or `pathvars`; its config's `name` chooses the directory."
                )
            jobs_by_log_directory[directories.pop()].append(job)
        self._updates = [
            StudyUpdate(study, jobs_by_log_directory[study.directory / "logs"], input_digests, self._digests)
            for study in studies
        ]
        updates_by_job = {job: update for update in self._updates for job in update.jobs.values()}
        self.current_jobs: set[Job] = set()
        for job in graph.jobs:
            if updates_by_job[job].is_current(job, self.current_jobs):
                self.current_jobs.add(job)
        self.stale_jobs = [job for job in graph.jobs if job not in self.current_jobs]  # in topological order
        self.missing_outputs = [path for job in self.stale_jobs for path in job.spec.outputs]
        for job in self.current_jobs:
            self.missing_outputs += updates_by_job[job].find_missing_temporary_outputs(job)
        for update in self._updates:
            update.validate()
        self.id = os.environ[RUN_ID_VARIABLE] = uuid.uuid4().hex
        self._leases = [Lease(update.manifest, self.id) for update in self._updates]
        self.start_time: float | None = None

    def start(self, has_local_jobs: bool) -> None:
        """End earlier runs' jobs, delete stale outputs, and take the leases under which this run's jobs commit."""
        self.start_time = time.time()
        for index, (update, lease) in enumerate(zip(self._updates, self._leases, strict=True)):
            lease.revoke_all()
            update.write_state(self._digests.used_entries if index == 0 else {})
            update.delete_stale_outputs(self.current_jobs)
            lease.acquire(update.build_plan(), has_local_jobs)

    def stop_jobs(self) -> None:
        """Make the run's jobs on this machine exit at once."""
        for lease in self._leases:
            lease.stop_local_jobs()

    def end_leases(self) -> None:
        """End all of the run's jobs, and delete their unfinished outputs."""
        self.stop_jobs()
        for lease in self._leases if self.start_time else ():
            lease.revoke_all()

    def print_job_messages(self) -> None:
        """Pass on the notes and errors of the jobs that ran, which on a cluster reach only their logs."""
        if self.start_time is None:
            return
        min_time = self.start_time - CLOCK_TOLERANCE_SECONDS
        log_paths = [job.spec.log_path for job in (*self.stale_jobs, *self.current_jobs)]
        logs = [path.read_text(errors="replace") for path in log_paths if _is_newer(path, min_time)]
        lines = dict.fromkeys(line for log in logs for line in log.splitlines())
        for prefix, level in ((NOTE_PREFIX, logging.WARNING), (ERROR_PREFIX, logging.ERROR)):
            for line in lines:
                if line.startswith(prefix):
                    user_logger.log(level, "%s", line.removeprefix(prefix))

    def print_report_path(self) -> None:
        """Name the first study's report, if it has one."""
        report_path = self._updates[0].study.directory / "report.html"
        if report_path.exists():
            user_logger.warning("Report: %s", report_path.absolute(), extra={"result": True})


def _is_newer(path: Path, min_time: float) -> bool:
    """Return whether `path` is a file modified at or after `min_time` (seconds since the epoch)."""
    return path.is_file() and path.stat().st_mtime >= min_time
