from halx.findings.tables import differential
from halx.pipeline.job import run_job

run_job(snakemake, differential)
