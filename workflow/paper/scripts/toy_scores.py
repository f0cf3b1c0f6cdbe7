from halx.pipeline.job import run_job
from workflow.paper.analyses.toy_datasets import score_clusterings

run_job(snakemake, score_clusterings)
