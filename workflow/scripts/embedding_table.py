from halx.pipeline.job import run_job
from halx.populations.embedded_cells import write_embedding_table

run_job(snakemake, write_embedding_table)
