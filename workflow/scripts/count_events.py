from halx.pipeline.job import run_job
from halx.populations.counts import write_event_counts

run_job(snakemake, write_event_counts)
