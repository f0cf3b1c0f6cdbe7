"""Partition a cohort's files into shards, and size each job's threads, memory and run time."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

MAX_SHARD_GB = 1.5  # a job's start-up costs about as much as reading a fifth of this
MAX_THREADS = 8
FILE_OPEN_COST_GB = 0.001  # opening a file costs about as much as reading a megabyte


def estimate_read_cost_gb(path: Path) -> float:
    """Return the cost of reading `path`, in gigabytes of plain FCS. CSV and gzip cost four times their size."""
    return path.stat().st_size / 1e9 * (4 if path.suffix in (".gz", ".csv") else 1)


def select_shard_samples[T](
    value_by_sample: Mapping[str, T], shard_index: int, shard_count: int
) -> dict[str, T]:
    """Return the entries of `value_by_sample` in shard `shard_index`, assigned round-robin to `shard_count` shards."""
    return dict(list(value_by_sample.items())[shard_index::shard_count])


class ShardPlan:
    """The shards and job resources for a cohort, from each sample's read cost in `gigabytes_by_sample`.

    `cohort_thread_count` is for a job that reads the whole cohort. Rules use the methods as resource callables.
    """

    def __init__(self, gigabytes_by_sample: Mapping[str, float]) -> None:
        self._gigabytes_by_sample = gigabytes_by_sample
        sample_count = len(gigabytes_by_sample)
        total_cost_gb = sum(gigabytes_by_sample.values()) + FILE_OPEN_COST_GB * sample_count
        # The parallelism is a power of two, so that a small change to the cohort seldom changes the shards.
        self._parallelism = 1 if total_cost_gb < MAX_SHARD_GB / 5 else 2
        while total_cost_gb / self._parallelism > MAX_SHARD_GB:
            self._parallelism *= 2
        self.cohort_thread_count = min(self._parallelism, MAX_THREADS)
        self.shard_indices = range(min(self._parallelism, sample_count))

    def _get_input_gb(self, wildcards: Any) -> float:
        """Return the read cost of the shard in `wildcards`, or of the whole cohort if they name no shard."""
        gigabytes_by_sample = self._gigabytes_by_sample
        if wildcards.get("shard") is not None:
            shard_index = int(wildcards["shard"])
            gigabytes_by_sample = select_shard_samples(
                gigabytes_by_sample, shard_index, len(self.shard_indices)
            )
        return sum(gigabytes_by_sample.values())

    def get_thread_count(self, wildcards: Any) -> int:
        """Return the threads for the shard in `wildcards`: 1, unless its files were too large to distribute evenly."""
        thread_count = self._parallelism * self._get_input_gb(wildcards) / self._get_input_gb({})
        return min(max(round(thread_count), 1), MAX_THREADS)

    def build_memory_resource(self, base_mb: int, per_gb: int = 0) -> Callable[..., int]:
        """Return a `mem_mb` resource: `base_mb`, plus `per_gb` per gigabyte of the largest file, doubled per retry."""
        memory_mb = round(base_mb + per_gb * max(self._gigabytes_by_sample.values(), default=0))
        return lambda wildcards, attempt: memory_mb * 2 ** (attempt - 1)

    def build_runtime_resource(self, base_minutes: int, per_gb: int = 0) -> Callable[..., int]:
        """Return a `runtime` resource: `base_minutes`, plus `per_gb` per gigabyte read, doubled per retry."""
        return lambda wildcards, attempt: (
            round(base_minutes + per_gb * self._get_input_gb(wildcards)) * 2 ** (attempt - 1)
        )
