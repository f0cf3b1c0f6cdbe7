from halx.pipeline.job import run_job
from halx.populations.medians import write_population_medians

run_job(snakemake, write_population_medians)
