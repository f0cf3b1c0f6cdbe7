from halx.pipeline.job import run_job
from halx.statistics.prediction.tables import write_prediction_tables

run_job(snakemake, write_prediction_tables)
