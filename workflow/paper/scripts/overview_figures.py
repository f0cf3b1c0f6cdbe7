from halx.pipeline.job import run_job
from workflow.paper.figures.overview import plot_overviews

run_job(snakemake, plot_overviews)
