from halx.pipeline.job import run_job
from workflow.paper.figures.sweeps import plot_sweeps

run_job(snakemake, plot_sweeps)
