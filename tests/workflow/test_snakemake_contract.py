"""What the adapter assumes of Snakemake's internals. An upgrade that breaks an assumption fails here by name."""

import inspect
from dataclasses import fields

import pytest
from snakemake import jobs
from snakemake.api import Workflow
from snakemake.dag import DAG
from snakemake.executors.local import Executor
from snakemake.io import IOCache, _IOFile
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.settings import types


def test_the_dag_is_built_and_checked_before_jobs_are_scheduled():
    source = inspect.getsource(Workflow.execute)
    steps = ["self._prepare_dag(", "self._build_dag()", "self.dag.postprocess(", "self.scheduler.schedule()"]
    offsets = [source.index(step) for step in steps]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    "function", [jobs.Job.remove_existing_output, jobs.Job.cleanup, DAG.handle_temp, DAG.clean]
)
def test_outputs_are_deleted_through_one_method(function):
    source = inspect.getsource(function)
    assert "await f.remove(" in source
    assert not any(call in source for call in ("rmtree", "os.remove", "unlink"))


def test_the_overridden_attributes_exist():
    assert {"exists_local", "mtime", "remaining_wait_time"} <= set(dir(IOCache(20)))
    assert inspect.iscoroutinefunction(_IOFile.remove)
    assert "self._input_sizes" in inspect.getsource(JobScheduler.update_input_sizes)
    assert "self.run_single_job(job)" in inspect.getsource(Executor.run_job)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        (types.DAGSettings, {"rerun_triggers", "max_checksum_file_size"}),
        (types.ExecutionSettings, {"lock", "ignore_incomplete"}),
        (types.SchedulingSettings, {"max_jobs_per_timespan"}),
    ],
)
def test_the_overridden_settings_exist(settings, names):
    assert names <= {field.name for field in fields(settings)}
