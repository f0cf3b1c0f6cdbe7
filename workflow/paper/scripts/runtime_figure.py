from halx.pipeline.job import run_job
from workflow.paper.figures.runtime import plot_runtimes

run_job(snakemake, plot_runtimes)
