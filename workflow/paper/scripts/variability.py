from halx.pipeline.job import run_job
from workflow.paper.figures.gating_variability import plot_variance_components

run_job(snakemake, plot_variance_components)
