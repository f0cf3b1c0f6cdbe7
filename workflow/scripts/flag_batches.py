from halx.pipeline.job import run_job
from halx.quality.batches import write_batch_table

run_job(snakemake, write_batch_table)
