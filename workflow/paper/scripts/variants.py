from halx.pipeline.job import run_job
from workflow.paper.analyses.sweeps import sweep_variants

run_job(snakemake, sweep_variants)
