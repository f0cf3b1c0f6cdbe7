from halx.pipeline.job import run_job
from workflow.paper.analyses.benchmark_files import select_cells

run_job(snakemake, select_cells)
