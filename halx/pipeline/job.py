"""Running one job: its log, its threads, and outputs that appear whole and in the manifest, or not at all."""

import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from halx.errors import HalxError
from halx.io.atomic import remove_path
from halx.pipeline.digests import compute_file_digest
from halx.pipeline.lease import Lease, PlannedJob
from halx.pipeline.manifest import Manifest, ManifestEntry, move_file
from halx.pipeline.versions import collect_cited_versions, get_installed_versions

if TYPE_CHECKING:
    from snakemake.iocontainers import Snakemake

# Log lines with these prefixes are for the user, and the main process prints them.
ERROR_PREFIX, NOTE_PREFIX = "halx error: ", "halx note: "

logger = logging.getLogger("halx")


def get_log_entry_name(job_name: str) -> str:
    """Return the name of the manifest entry that lists the log of `job_name`."""
    return f"log:{job_name}"


def run_job(job: Snakemake, function: Callable[..., object]) -> None:
    """Call `function` with the `job`'s named inputs, outputs and parameters as keyword arguments.

    The outputs are paths in a staging directory, and are moved into the results if `function` returns.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler waits for a compiled kernel to return
    os.environ["NUMBA_NUM_THREADS"] = str(job.threads)  # Snakemake limits the BLAS and OpenMP threads itself
    context = _JobContext(job)
    context.lease.start_watchdog()
    logging.basicConfig(handlers=[_LogHandler(context)])
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)
    logger.info("%s started, threads: %d", job.rule, job.threads)
    start_time = time.perf_counter()
    try:
        _call_and_commit(job, function, context)
    except Exception as error:
        is_expected = isinstance(error, HalxError | OSError)
        logger.error("%s stopped", job.rule, exc_info=not is_expected)
        message = error if is_expected else f"{job.rule} failed with {error!r}. See {context.log_path}."
        logging.getLogger("halx.note").error("%s", message)
        if isinstance(error, OSError):  # on a full disk, the log fails too
            print(error, file=sys.stderr)
        sys.exit(1)
    seconds = time.perf_counter() - start_time
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    logger.info("%s finished in %.2f s, with at most %d MB", job.rule, seconds, peak_bytes / 1e6)


def read_upstream_versions(job: Snakemake) -> dict[str, str]:
    """Return the versions of the software that computed the inputs of `job`, by name."""
    context = _JobContext(job)
    return collect_cited_versions(context.manifest, context.lease.read_plan(), context.name)


class _JobContext:
    """The job's place in the results: its log, its name in the manifest, and its run's lease."""

    def __init__(self, job: Snakemake) -> None:
        self.log_path = Path(job.log[0])
        self.manifest = Manifest.from_log(self.log_path)
        self.name = self.manifest.get_job_name(self.log_path)
        self.lease = Lease.from_environment(self.manifest)


class _LogHandler(logging.Handler):
    """Appends to the job's log, and lists its new digest, so that a failed or killed job's log is listed too."""

    def __init__(self, context: _JobContext) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self._context = context
        self._entry_name = get_log_entry_name(context.name)
        manifest = context.manifest
        with context.lease.guard_writes():
            manifest.delete_files(manifest.get_files(manifest.read_entry(self._entry_name)))
            manifest.keep_files(filter(Path.exists, [context.log_path]))

    def emit(self, record: logging.LogRecord) -> None:
        """Append `record` to the job's log file, and update that file's digest in the manifest."""
        lines = [self.format(record)]
        if record.name == "halx.note":
            prefix = ERROR_PREFIX if record.levelno >= logging.ERROR else NOTE_PREFIX
            lines = [prefix + line for line in record.getMessage().splitlines()]
        manifest, log_path = self._context.manifest, self._context.log_path
        with suppress(OSError), self._context.lease.guard_writes():
            log_path.parent.mkdir(parents=True, exist_ok=True)
            with log_path.open("a", encoding="utf-8") as stream:
                stream.writelines(f"{line}\n" for line in lines)
            files = manifest.relativise_files({log_path: compute_file_digest(log_path)})
            manifest.write_entry(self._entry_name, ManifestEntry(files))


def _call_and_commit(job: Snakemake, function: Callable[..., object], context: _JobContext) -> None:
    """Call `function` with the arguments of `job`, staging its outputs, and commit them under `context`."""
    staging_directory = context.lease.staging_directory / context.name
    arguments: dict[str, Any] = dict(job.params.items())
    for files, root in ((job.input, Path()), (job.output, staging_directory)):
        for name, value in files.items():
            arguments[name] = root / value if isinstance(value, str) else [root / path for path in value]
    outputs = [Path(path) for path in job.output]
    remove_path(staging_directory)
    try:
        for path in outputs:
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
        function(**arguments)
        _commit_outputs(context, staging_directory, outputs)
    finally:
        remove_path(staging_directory)


def _commit_outputs(context: _JobContext, staging_directory: Path, outputs: list[Path]) -> None:
    """Replace the job's earlier files with those in `staging_directory`, which mirrors the working directory."""
    manifest = context.manifest
    staged_paths = sorted(filter(Path.is_file, staging_directory.rglob("*")))
    files = {path.relative_to(staging_directory): compute_file_digest(path) for path in staged_paths}
    with context.lease.guard_writes():
        # A file target can need a job that no whole run does. Without a key, its outputs are stale at the next run.
        planned_job = context.lease.read_plan().get(context.name, PlannedJob("", "", [], []))
        versions = get_installed_versions(planned_job.packages)
        previous_files = manifest.get_files(manifest.read_entry(context.name))
        manifest.keep_files(manifest.delete_files(previous_files, outputs))
        manifest.keep_files(
            [
                path
                for path, digest in files.items()
                if path.exists() and not manifest.is_unchanged(path, digest)
            ]
        )
        # The entry is written first, so that a kill leaves no file unlisted.
        entry = ManifestEntry(
            manifest.relativise_files(files), planned_job.key, planned_job.request_key, versions
        )
        manifest.write_entry(context.name, entry)
        for path in files:
            move_file(staging_directory / path, path)
        for path in outputs:
            if (staging_directory / path).is_dir():
                path.mkdir(parents=True, exist_ok=True)
