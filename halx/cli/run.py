"""`halx run`: Snakemake in this process, with a progress bar in place of its log."""

import atexit
import gc
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from halx.cohort.config import load_config
from halx.io.atomic import write_atomically
from halx.locations import WORKFLOW_ROOT
from halx.pipeline.digests import compute_text_digest
from halx.pipeline.fork_server import CAN_FORK, get_fork_server
from halx.populations.sources.registry import build_config_schema

CORE_OPTIONS = re.compile(r"-c|-j|--cores|--jobs|--profile")  # any of these sets the number of cores


def run_workflow(config_path: Path, directory: Path, use_slurm: bool, options: Sequence[str]) -> None:
    """Run the config at `config_path` in the working `directory`, passing `options` to Snakemake, and exit."""
    state_directory = directory.absolute() / ".snakemake" / "halx"
    resolved_config_path = _write_resolved_config(config_path, state_directory)
    os.environ["HALX_CONFIG_FILE"] = str(config_path.absolute())
    if not os.access(Path.home(), os.W_OK):  # Snakemake, Numba and Matplotlib keep caches there
        os.environ.setdefault("XDG_CACHE_HOME", str(state_directory))
    if CAN_FORK and not use_slurm:
        get_fork_server()
    gc.disable()  # it would scan all of Snakemake's modules repeatedly, as they load and at exit
    from halx.cli import progress

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    arguments = [*options, "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    arguments += ["--configfile", str(resolved_config_path)]
    if directory != Path():
        arguments += ["--directory", str(directory)]
    if use_slurm:
        arguments += ["--profile", str(WORKFLOW_ROOT / "workflow" / "profiles" / "slurm")]
    elif not any(map(CORE_OPTIONS.match, options)):
        arguments += ["--cores", "all"]
    # The default scheduler starts a solver each time that a job ends.
    sys.argv = ["snakemake", "--scheduler", "greedy", *arguments, "--logger", "halx"]
    progress.run_snakemake()


def _write_resolved_config(config_path: Path, state_directory: Path) -> Path:
    """Write the config with its defaults as JSON, and return that path. Snakemake's own parser is stricter."""
    text = json.dumps(load_config([config_path], schema=build_config_schema()))
    resolved_path = state_directory / f"{compute_text_digest(text)}.json"
    if not resolved_path.exists():
        with write_atomically(resolved_path) as temporary_path:
            temporary_path.write_text(text)
    return resolved_path
