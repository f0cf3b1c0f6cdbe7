from halx.pipeline.job import run_job
from workflow.paper.figures.gating_example import plot_gating_example

run_job(snakemake, plot_gating_example)
