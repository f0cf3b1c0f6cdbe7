from halx.pipeline.job import run_job
from halx.preprocessing.ingest import ingest_samples

run_job(snakemake, ingest_samples)
