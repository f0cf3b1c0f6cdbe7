from halx.pipeline.job import run_job
from halx.quality.sample_tables import write_sample_quality

run_job(snakemake, write_sample_quality)
