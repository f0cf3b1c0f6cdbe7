from halx.pipeline.job import run_job
from workflow.paper.analyses.sweeps import sweep_downsample_sizes

run_job(snakemake, sweep_downsample_sizes)
