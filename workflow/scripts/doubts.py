from halx.pipeline.job import run_job
from halx.quality.warnings import write_doubts_table

run_job(snakemake, write_doubts_table)
