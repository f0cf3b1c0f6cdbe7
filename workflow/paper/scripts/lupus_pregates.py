from halx.pipeline.job import run_job
from workflow.paper.figures.lupus import plot_lupus_pregates

run_job(snakemake, plot_lupus_pregates)
