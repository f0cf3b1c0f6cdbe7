from halx.pipeline.job import run_job
from workflow.paper.analyses.folds import compare_folds

run_job(snakemake, compare_folds)
