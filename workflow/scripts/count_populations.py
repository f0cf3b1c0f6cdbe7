from halx.pipeline.job import run_job
from halx.populations.counts import write_population_counts

run_job(snakemake, write_population_counts)
