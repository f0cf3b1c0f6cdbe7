from halx.pipeline.job import run_job
from halx.populations.counts import write_cluster_counts

run_job(snakemake, write_cluster_counts)
