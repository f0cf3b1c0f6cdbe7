from halx.pipeline.job import run_job
from workflow.paper.figures.folds import plot_fold_comparison

run_job(snakemake, plot_fold_comparison)
