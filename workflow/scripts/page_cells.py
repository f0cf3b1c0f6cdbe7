from halx.pipeline.job import run_job
from halx.report.data.cells import write_page_events

run_job(snakemake, write_page_events)
