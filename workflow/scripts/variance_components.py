from halx.pipeline.job import run_job
from halx.statistics.variability.table import write_variability_table

run_job(snakemake, write_variability_table)
