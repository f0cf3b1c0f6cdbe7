"""Seeded mutations of valid FCS files, under limits of time and memory: each must be read or rejected cleanly."""

import argparse
import resource
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.markdown_tables import print_records
from tests.support.fcs_mutations import run_mutations

MEMORY_LIMIT_BYTES = 2**30
TIMEOUT_SECONDS = 5  # per file
MAX_PRINTED_FAILURES = 40


def iterate_with_timeout(seeds: Iterable[int], durations: list[float]) -> Iterator[int]:
    """Yield `seeds` under a timeout, and append to `durations` the seconds that the caller spends on each."""
    for seed in seeds:
        signal.alarm(TIMEOUT_SECONDS)  # SIGALRM's default action ends the process, so a hang cannot pass
        start = time.perf_counter()
        yield seed
        durations.append(time.perf_counter() - start)
    signal.alarm(0)


def main() -> None:
    """Print the count of each outcome, and exit with the failures if there are any."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutations", type=int, default=100_000)
    mutation_count = parser.parse_args().mutations
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    durations: list[float] = []
    with TemporaryDirectory() as directory:
        outcomes = run_mutations(iterate_with_timeout(range(mutation_count), durations), Path(directory))
    read_count = outcomes.pop("read", 0)
    rejected_count = outcomes.pop("rejected", 0)
    summary = {
        "mutations": f"{mutation_count:,}",
        "read": f"{read_count:,}",
        "rejected": f"{rejected_count:,}",
        "other failures": f"{outcomes.total():,}",
        "slowest, s": f"{max(durations):.2f}",
        "memory limit, GiB": f"{MEMORY_LIMIT_BYTES / 2**30:g}",
    }
    print_records("Mutated FCS files", [summary])
    if outcomes:
        raise SystemExit("\n".join(list(outcomes)[:MAX_PRINTED_FAILURES]))


if __name__ == "__main__":
    main()
