from halx.pipeline.job import run_job
from halx.statistics.tables import write_findings_tables

run_job(snakemake, write_findings_tables)
