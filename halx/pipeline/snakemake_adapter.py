"""Makes Snakemake follow the manifest. No other module depends on its internals, and contract tests cover each use.

Snakemake's own test of staleness goes by timestamps and .snakemake/, and neither survives a copy. It also deletes
outputs by name, and whole directories with them. It has no interface for replacing either behaviour.
"""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import replace
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from snakemake.api import Workflow
from snakemake.io import _IOFile, is_flagged
from snakemake.rules import Rule
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.settings.enums import RerunTrigger
from snakemake_interface_storage_plugins.io import Mtime

from halx.errors import exit_on_user_error
from halx.pipeline.fork_executor import ForkExecutor, get_halx_script
from halx.pipeline.fork_server import CAN_FORK, stop_fork_server
from halx.pipeline.job_graph import Job, JobSpec
from halx.pipeline.lease import RUN_ID_VARIABLE, lock_results
from halx.pipeline.manifest import Manifest, remove_empty_directories
from halx.pipeline.run import Run
from halx.pipeline.study import Study

CONFIG_PATH_VARIABLE = "HALX_CONFIG_FILE"
FUTURE_MTIME = Mtime(local=2.0**40)

_remove_path = _IOFile.remove


def has_paper_target(arguments: Sequence[str]) -> bool:
    """Return whether the command line names one of the papers' rules or files. A Snakefile is not told its targets."""
    return any(
        re.fullmatch(r"paper(_\w+)?(:.*)?|results/paper/.*", argument)
        and previous not in ("-d", "--directory")
        for previous, argument in pairwise(arguments)
    )


def get_config_path(config_paths: Sequence[Path]) -> Path | None:
    """Return the user's own config: the last of `config_paths`, unless `halx run` has given Snakemake a copy."""
    if CONFIG_PATH_VARIABLE in os.environ:
        return Path(os.environ[CONFIG_PATH_VARIABLE])
    return config_paths[-1] if config_paths else None


def register_studies(workflow: Workflow, studies: Sequence[Study]) -> None:
    """Have the manifests of `studies` decide what `workflow` reruns and deletes of halx's outputs."""
    _IOFile.remove = _remove_listed_files  # type: ignore[method-assign]
    if workflow.is_main_process:
        execute: object = workflow.execute
        earlier_studies = execute.studies if isinstance(execute, _ManifestExecution) else []
        workflow.execute = _ManifestExecution(workflow, [*earlier_studies, *studies])  # type: ignore[method-assign]


async def _remove_listed_files(self: _IOFile, *arguments: Any, **options: Any) -> None:
    """Replace Snakemake's one deletion, which it uses before a job, after a failure, and for temporary outputs."""
    rule, path = self.rule, Path(self)
    if not (rule and get_halx_script(rule)):
        await _remove_path(self, *arguments, **options)
    elif path.exists() and path.suffix != ".log":  # a job replaces its own log
        log_path = Path(rule.expand_log(rule.get_wildcards(str(self)))[0])
        manifest = Manifest.from_log(log_path)
        files = manifest.get_files(manifest.read_entry(manifest.get_job_name(log_path)))
        files = {file: digest for file, digest in files.items() if file.is_relative_to(path)}
        manifest.delete_files(files, [path])
        remove_empty_directories(files, path.parent)


@dataclass(frozen=True)
class _ManifestExecution:
    """Wraps `Workflow.execute`, so that stale outputs are deleted only once Snakemake has accepted the command."""

    workflow: Workflow
    studies: list[Study]

    def __call__(self, executor_plugin: Any, *arguments: Any, **options: Any) -> None:
        workflow, settings = self.workflow, executor_plugin.common_settings
        runs_jobs = not (settings.dryrun_exec or settings.touch_exec)
        with ExitStack() as stack:
            with exit_on_user_error():
                for study in self.studies if runs_jobs else ():
                    stack.enter_context(lock_results(Manifest(study.directory)))
                run = Run(self.studies, _JobSpecFinder(workflow))
            _override_staleness(workflow, run)
            _prioritise_critical_path(workflow, run.stale_jobs)
            if runs_jobs:
                if CAN_FORK and settings.local_exec and not workflow.deployment_settings.deployment_method:
                    executor_plugin = replace(executor_plugin, executor=ForkExecutor)
                stack.enter_context(_manage_run(workflow, run, settings.local_exec))
            Workflow.execute(workflow, executor_plugin, *arguments, **options)
        if runs_jobs:
            run.print_report_path()


@contextmanager
def _manage_run(workflow: Workflow, run: Run, has_local_jobs: bool) -> Iterator[None]:
    """Start `run` just before Snakemake schedules its first job, and end its jobs with it, or at Ctrl-C."""

    def start_run() -> None:
        """Start the run, and exit on a user error."""
        with exit_on_user_error():
            run.start(has_local_jobs)

    def start_and_schedule(scheduler: JobScheduler) -> bool:
        """Start the run, then call Snakemake's original scheduling method on `scheduler`."""
        start_run()
        return schedule_jobs(scheduler)

    def interrupt_run(*_: object) -> None:
        """Stop the jobs and the fork server, then raise `KeyboardInterrupt`."""
        run.stop_jobs()  # Snakemake would wait for them
        stop_fork_server()
        raise KeyboardInterrupt

    workflow.register_envvars(RUN_ID_VARIABLE)
    if has_local_jobs:
        # Each poll of the queue would start a timer, which starts another poll.
        workflow.scheduling_settings.max_jobs_per_timespan = None
    schedule_jobs = JobScheduler.schedule
    JobScheduler.schedule = start_and_schedule  # type: ignore[method-assign, assignment]
    previous_handler = signal.signal(signal.SIGINT, interrupt_run)
    try:
        yield
        if run.start_time is None:  # the target needed no job, but jobs beyond it may be stale
            start_run()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        JobScheduler.schedule = schedule_jobs  # type: ignore[method-assign]
        run.print_job_messages()
        if not workflow.remote_execution_settings.immediate_submit:
            run.end_leases()


class _JobSpecFinder:
    """Finds the job of halx's rules in `workflow` that has a path as its output."""

    def __init__(self, workflow: Workflow) -> None:
        rules = [rule for rule in workflow.rules if get_halx_script(rule)]
        self._rules_by_output = {str(path): rule for rule in rules for path in rule.output}
        self._wildcard_rules = [rule for rule in rules if rule.has_wildcards()]
        self._specs: dict[tuple[str, frozenset[tuple[str, str]]], JobSpec] = {}

    def __call__(self, path: Path) -> JobSpec | None:
        text = str(path)
        producers = (rule for rule in self._wildcard_rules if rule.is_producer(text))
        rule = self._rules_by_output.get(text) or next(producers, None)
        if rule is None:
            return None
        wildcards = rule.get_wildcards(text)
        identity = rule.name, frozenset(wildcards.items())
        if identity not in self._specs:
            self._specs[identity] = _expand_rule(rule, wildcards)
        return self._specs[identity]


def _expand_rule(rule: Rule, wildcards: Mapping[str, str]) -> JobSpec:
    """Return the job specification of `rule`, with `wildcards` substituted."""
    inputs = rule.expand_input(wildcards)[0]
    outputs = rule.expand_output(wildcards)[0]
    return JobSpec(
        rule_name=rule.name,
        script=Path(str(rule.basedir), rule.script),
        log_path=Path(rule.expand_log(wildcards)[0]),
        inputs=[Path(path) for path in inputs],
        outputs=[Path(path) for path in outputs],
        temporary_outputs=[Path(path) for path in outputs if is_flagged(path, "temp")],
        parameters=dict(rule.expand_params(wildcards, inputs, outputs, None)[0].items()),
    )


def _override_staleness(workflow: Workflow, run: Run) -> None:
    """Tell Snakemake's cache of the file system that stale outputs are missing, and current ones are the newest.

    Beside a user's own rules, which rely on timestamps, locks and provenance, only the first is done. Snakemake
    may then rerun a current job, which costs only time.
    """
    has_user_rules = any(not rule.norun and not get_halx_script(rule) for rule in workflow.rules)
    build_dag = workflow._build_dag

    def override_and_build_dag() -> None:
        """Override Snakemake's I/O cache with the run's missing and current outputs, then build the DAG."""
        cache = workflow.iocache
        cache.remaining_wait_time = 0  # or it lists whole directories, and overwrites these entries
        cache.exists_local.update(dict.fromkeys(map(str, run.missing_outputs), False))
        if not has_user_rules:
            cache.mtime.update(
                {str(path): FUTURE_MTIME for job in run.current_jobs for path in job.spec.outputs}
            )
        build_dag()

    workflow._build_dag = override_and_build_dag  # type: ignore[method-assign]
    if not has_user_rules:
        JobScheduler.update_input_sizes = _skip_input_sizes  # type: ignore[method-assign, assignment]
        workflow.dag_settings.rerun_triggers = frozenset({RerunTrigger.MTIME})
        workflow.dag_settings.max_checksum_file_size = 0
        workflow.execution_settings.lock = False
        workflow.execution_settings.ignore_incomplete = True


async def _skip_input_sizes(scheduler: JobScheduler, jobs: object) -> None:
    """Whenever a job ended, the scheduler would measure every input of every waiting job, only to break ties."""
    scheduler._input_sizes = defaultdict(int)


def _prioritise_critical_path(workflow: Workflow, stale_jobs: Sequence[Job]) -> None:
    """Raise each rule's priority by the length of the longest chain of jobs that wait for it."""
    rules = {job: workflow.get_rule(job.spec.rule_name) for job in stale_jobs}
    priorities = {job: rule.priority for job, rule in rules.items()}
    for job in reversed(stale_jobs):
        rules[job].priority = max(rules[job].priority, priorities[job])
        for dependency in priorities.keys() & job.dependencies:
            priorities[dependency] = max(priorities[dependency], priorities[job] + 1)
