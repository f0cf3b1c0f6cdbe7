from halx.pipeline.job import run_job
from workflow.paper.figures.toy_datasets import plot_toy_exhibits

run_job(snakemake, plot_toy_exhibits)
