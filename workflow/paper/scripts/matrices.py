from halx.pipeline.job import run_job
from workflow.paper.analyses.benchmark_files import write_matrices

run_job(snakemake, write_matrices)
