from halx.pipeline.job import run_job
from halx.populations.medians import compute_shard_medians

run_job(snakemake, compute_shard_medians)
