"""Wall times of function calls and of commands."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from timeit import repeat


def time_function(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the median wall time of `repeat_count` calls of `function`, in seconds."""
    return median(repeat(function, number=1, repeat=repeat_count))


def time_command(command: Sequence[object], directory: Path, **environment: str) -> float:
    """Run `command` in `directory` with the extra `environment` variables, and return its wall time in seconds.

    If the command fails, exit with the end of its standard error.
    """
    arguments = [str(argument) for argument in command]
    start = time.perf_counter()
    process = subprocess.run(
        arguments, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(f"{command} failed:\n{process.stderr[-3000:]}")
    return time.perf_counter() - start
