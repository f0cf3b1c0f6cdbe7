from halx.pipeline.job import run_job
from halx.populations.medians import write_median_table

run_job(snakemake, write_median_table)
