from halx.pipeline.job import run_job
from workflow.paper.figures.gating_hexbins import plot_memory_classes

run_job(snakemake, plot_memory_classes)
