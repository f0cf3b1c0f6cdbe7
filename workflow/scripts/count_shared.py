from halx.pipeline.job import run_job
from halx.statistics.overlap_counts import write_population_overlaps

run_job(snakemake, write_population_overlaps)
