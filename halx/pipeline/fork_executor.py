"""A Snakemake executor plugin that runs halx's local jobs in the fork server, and any other job as usual."""

import os
import pickle
from concurrent.futures import Future
from pathlib import Path

from snakemake.executors.local import Executor as LocalExecutor
from snakemake.iocontainers import Snakemake
from snakemake.jobs import Job
from snakemake.rules import Rule

from halx.locations import WORKFLOW_ROOT
from halx.pipeline.fork_server import ScriptRequest, get_fork_server
from halx.pipeline.lease import RUN_ID_VARIABLE


def get_halx_script(rule: Rule) -> Path | None:
    """Return the script of `rule` if it is one of halx's, and None for any other rule."""
    if not rule.script:
        return None
    script = Path(str(rule.basedir), rule.script).resolve()
    return script if script.is_relative_to(WORKFLOW_ROOT.resolve() / "workflow") else None


class ForkExecutor(LocalExecutor):
    """Snakemake's local executor, except in how it starts a script."""

    def run_single_job(self, job: Job) -> Future[None]:  # type: ignore[override]
        """Start `job`, and return the future of its completion."""
        script = get_halx_script(job.rule)
        if script is None or job.benchmark or job.is_shadow:
            return super().run_single_job(job)
        self.workflow.async_run(job.prepare())
        script_object = Snakemake(
            input_=job.input,
            output=job.output,
            params=job.params,
            wildcards=job.wildcards,
            threads=job.threads,
            resources=job.resources,
            log=job.log,
            config=job.rule.module_globals["config"],
            rulename=job.rule.name,
            bench_iteration=None,
        )
        environment = {
            "OMP_NUM_THREADS": str(job.threads),
            "TMPDIR": job.resources.tmpdir,
            RUN_ID_VARIABLE: os.environ[RUN_ID_VARIABLE],
        }
        request = ScriptRequest(script, Path.cwd(), environment, pickle.dumps(script_object))
        return self.pool.submit(get_fork_server().run_script, request)
