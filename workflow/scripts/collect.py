from halx.pipeline.job import run_job
from halx.populations.store import collect_labels

run_job(snakemake, collect_labels)
