from halx.pipeline.job import run_job
from workflow.paper.analyses.accuracy import plot_f1_by_cv_score

run_job(snakemake, plot_f1_by_cv_score)
