"""A key for each job, which changes with all that can change its outputs and with nothing else.

It covers the job's parameters, the contents of the users' files that it reads, its source, and the keys of the
jobs before it. It has no timestamp and no path of a user's, so it survives a copy, a move and a reinstall.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

from halx.pipeline.digests import DigestCache, compute_text_digest

DIGEST_THREADS = 4


def iter_paths(parameter: object) -> Iterator[Path]:
    """Yield every `Path` in a rule's `parameter`, however deeply it is nested."""
    if isinstance(parameter, Path):
        yield parameter
    elif is_dataclass(parameter):
        yield from iter_paths(vars(parameter))
    elif isinstance(parameter, Mapping | list | tuple):
        for item in parameter.values() if isinstance(parameter, Mapping) else parameter:
            yield from iter_paths(item)


def list_input_paths(parameter: object) -> list[str]:
    """Return the paths in `parameter` that a rule can declare as inputs.

    Snakemake would take braces for wildcards, so a file with one in its path is in the job's key alone.
    """
    paths = dict.fromkeys(map(str, iter_paths(parameter)))
    return [path for path in paths if "{" not in path and "<" not in path]


@dataclass(frozen=True, eq=False)
class JobSpec:
    """A rule with its wildcards filled in. `temporary_outputs` are deleted once no job needs them."""

    rule_name: str
    script: Path
    log_path: Path
    inputs: list[Path]
    outputs: list[Path]
    temporary_outputs: list[Path]
    parameters: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Job:
    """A job in the graph. `request_key` is its `key` without the source code: what the user asked for."""

    spec: JobSpec
    dependencies: list[Job]
    request_key: str
    key: str
    packages: frozenset[str]


class JobGraph:
    """The jobs that some targets need. `find_spec` returns the job that has a path as its output, if any."""

    def __init__(self, find_spec: Callable[[Path], JobSpec | None], digests: DigestCache) -> None:
        self._find_spec = find_spec
        self._digests = digests
        self._producers: dict[Path, Job | None] = {}
        self._jobs_by_log: dict[Path, Job] = {}
        self.input_digests: dict[Path, str] = {}  # of the files that no job writes

    @property
    def jobs(self) -> list[Job]:
        """The jobs added so far, in topological order."""
        return list(self._jobs_by_log.values())

    def add_producer(self, path: Path) -> Job | None:
        """Add the job that writes `path` or a directory above it, with all that it needs, and return it."""
        if path.is_absolute() or not path.name:
            return None
        if path not in self._producers:
            spec = self._find_spec(path)
            if spec and spec.log_path not in self._jobs_by_log:
                self._jobs_by_log[spec.log_path] = self._build_job(spec)
            self._producers[path] = (
                self._jobs_by_log[spec.log_path] if spec else self.add_producer(path.parent)
            )
        return self._producers[path]

    def _build_job(self, spec: JobSpec) -> Job:
        """Build the job of `spec` with its dependencies and cache keys, adding its producers to the graph."""
        parameter_paths = dict.fromkeys(iter_paths(spec.parameters))
        producers = {path: self.add_producer(path) for path in (*spec.inputs, *parameter_paths)}
        self._add_inputs(
            [path for path, job in producers.items() if not job and path not in self.input_digests]
        )

        def encode_value(value: object) -> object:
            """Encode `value` for JSON: a path by its producer or digest, any other object by its attributes."""
            if not isinstance(value, Path):
                return vars(value)
            producer = producers[value]
            return [producer.request_key, value.name] if producer else self.input_digests[value]

        # An input that is a parameter too counts only there, since `list_input_paths` depends on its path.
        other_inputs = [path for path in spec.inputs if path not in parameter_paths]
        output_names = [os.path.relpath(path, spec.log_path.parent) for path in spec.outputs]
        request = json.dumps([spec.parameters, other_inputs, output_names], default=encode_value)
        request_key = compute_text_digest(request)
        dependencies = list(dict.fromkeys(filter(None, producers.values())))
        source = self._digests.summarise_source(spec.script)
        key = compute_text_digest(request_key + source.digest + "".join(job.key for job in dependencies))
        return Job(spec, dependencies, request_key, key, source.packages)

    def _add_inputs(self, paths: list[Path]) -> None:
        """Compute the digests of `paths` in parallel and add them to `input_digests`."""
        with ThreadPoolExecutor(DIGEST_THREADS) as pool:
            self.input_digests.update(zip(paths, pool.map(self._digests.get_file_digest, paths), strict=True))
