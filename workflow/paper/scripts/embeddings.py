from halx.pipeline.job import run_job
from workflow.paper.analyses.embeddings import fit_embeddings

run_job(snakemake, fit_embeddings)
