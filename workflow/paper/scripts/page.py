from halx.pipeline.job import run_job
from workflow.paper.page import write_pages

run_job(snakemake, write_pages)
