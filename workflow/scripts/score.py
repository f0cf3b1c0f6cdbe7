from halx.pipeline.job import run_job
from halx.statistics.scores.tables import write_score_tables

run_job(snakemake, write_score_tables)
