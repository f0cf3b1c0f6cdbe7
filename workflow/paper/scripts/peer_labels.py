from halx.pipeline.job import run_job
from workflow.paper.analyses.subprocess_runs import run_peer

run_job(snakemake, run_peer)
