"""Whether interrupted runs, and runs under conda and SLURM, end with the same results as a plain local one.

python -m benchmarks.resilience [kills] [full_disk] [conda] [slurm]

`full_disk` mounts a small tmpfs, and `slurm` starts a one-node cluster: both need root. For `conda`,
HALX_CONDA_HOST is the bin directory of an environment that has only Snakemake and conda.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import time_command
from benchmarks.workflow_runs import HALX_COMMAND, compute_directory_size
from halx.locations import WORKFLOW_ROOT

DEFAULT_RUN_COMMAND = [*HALX_COMMAND, "run", str(WORKFLOW_ROOT / "config" / "config.yaml")]
KILL_COUNT = 10


def _has_log_since(log_directory: Path, timestamp: float) -> bool:
    """Return whether any log under `log_directory` was modified after `timestamp`."""
    return any(path.stat().st_mtime > timestamp for path in log_directory.rglob("*.log"))


def run_with_kills(directory: Path, baseline_seconds: float) -> None:
    """Start and kill the run in `directory` `KILL_COUNT` times, then let it finish.

    The random timeouts scale with `baseline_seconds`, an uninterrupted run's time, so that kills cover all of it.
    """
    rng = random.Random(0)
    log_directory = directory / "results" / "simulated" / "logs"
    for kill_number in range(1, KILL_COUNT + 1):
        start_time = time.time()
        with subprocess.Popen(
            DEFAULT_RUN_COMMAND, cwd=directory, start_new_session=True, stderr=subprocess.DEVNULL
        ) as process:
            # Start-up alone would consume most of a short timeout, so the timeout starts at the first job.
            while process.poll() is None and not _has_log_since(log_directory, start_time):
                time.sleep(0.02)
            try:
                exit_code = process.wait(timeout=rng.uniform(0, baseline_seconds / 7))
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            else:
                sys.exit(f"The run exited with code {exit_code} before kill {kill_number}.")
        job_count = len(list(log_directory.rglob("*.log")))
        print(f"kill {kill_number}: {job_count} jobs started", file=sys.stderr)
    time_command(DEFAULT_RUN_COMMAND, directory)


def run_with_full_disk(directory: Path, baseline_bytes: int) -> None:
    """Run in `directory` on a tmpfs smaller than `baseline_bytes` until it fails, then enlarge that and finish."""
    capacity = baseline_bytes - 5_000_000  # enough for the simulated files and some of the results
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={capacity}", "halx", directory], check=True)
    process = subprocess.run(DEFAULT_RUN_COMMAND, cwd=directory, capture_output=True, text=True, check=False)
    if not process.returncode:
        sys.exit(f"The run succeeded on a disk of {capacity} bytes, which it was expected to fill.")
    print([line for line in process.stderr.splitlines() if "steps" not in line], file=sys.stderr)
    subprocess.run(["mount", "-o", f"remount,size={4 * capacity}", directory], check=True)
    time_command(DEFAULT_RUN_COMMAND, directory)


def run_under_conda(directory: Path) -> None:
    """Run in `directory` with `--sdm conda`, from the Snakemake in HALX_CONDA_HOST."""
    bin_directory = os.environ["HALX_CONDA_HOST"]
    options = ["--snakefile", WORKFLOW_ROOT / "Snakefile", "--sdm", "conda", "--cores", "all"]
    search_path = f"{bin_directory}:/usr/bin:/bin"
    time_command([f"{bin_directory}/snakemake", *options], directory, PATH=search_path, PYTHONPATH="")


def run_under_slurm(directory: Path) -> None:
    """Run in `directory` with `--slurm`, on a private one-node cluster."""
    cluster_script = Path(__file__).with_name("one_node_slurm.sh").absolute()
    options = ["--slurm-status-command", "squeue", "--slurm-no-account", "--cores", os.process_cpu_count()]
    time_command([cluster_script, *DEFAULT_RUN_COMMAND, "--slurm", *options], directory)


def read_outputs(directory: Path) -> dict[Path, bytes]:
    """Return the contents of the model, tables and labels of the run in `directory`, by relative path."""
    results_directory = directory / "results" / "simulated"
    paths = [
        results_directory / "model.npz",
        *results_directory.glob("tables/*"),
        *results_directory.glob("labels/*/*"),
    ]
    return {path.relative_to(results_directory): path.read_bytes() for path in paths}


def main() -> None:
    """Compare each requested scenario's outputs with a plain run's, and exit with 1 if any differ."""
    has_failed = False
    with TemporaryDirectory() as temporary_directory:
        baseline_directory = Path(temporary_directory)
        baseline_seconds = time_command(DEFAULT_RUN_COMMAND, baseline_directory)
        expected = read_outputs(baseline_directory)
        scenarios: dict[str, Callable[[Path], None]] = {
            "kills": partial(run_with_kills, baseline_seconds=baseline_seconds),
            "full_disk": partial(
                run_with_full_disk, baseline_bytes=compute_directory_size(baseline_directory)
            ),
            "conda": run_under_conda,
            "slurm": run_under_slurm,
        }
        print("| Simulated study | Model, tables and labels identical to a plain run's |\n|---|---|")
        for name in sys.argv[1:] or scenarios:
            directory = baseline_directory / name
            directory.mkdir()
            try:
                scenarios[name](directory)
                actual = read_outputs(directory)
            finally:
                if directory.is_mount():
                    subprocess.run(["umount", directory], check=True)
            differing_paths = [
                str(path) for path in expected | actual if expected.get(path) != actual.get(path)
            ]
            if differing_paths:
                has_failed = True
                print(f"| {name} | {', '.join(differing_paths[:8])} differ |")
            else:
                print(f"| {name} | all {len(actual)} |")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
