from halx.pipeline.job import run_job
from workflow.paper.figures.embeddings import plot_embeddings

run_job(snakemake, plot_embeddings)
