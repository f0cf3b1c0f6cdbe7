from halx.pipeline.job import run_job
from workflow.paper.figures.lupus import findings

run_job(snakemake, findings)
