from halx.pipeline.job import run_job
from workflow.paper.analyses.subprocess_runs import time_series

run_job(snakemake, time_series)
