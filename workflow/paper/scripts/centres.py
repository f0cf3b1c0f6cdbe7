from halx.pipeline.job import run_job
from workflow.paper.figures.gating_scores import plot_f_measure_by_centre

run_job(snakemake, plot_f_measure_by_centre)
