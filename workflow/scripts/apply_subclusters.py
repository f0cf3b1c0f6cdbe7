from halx.pipeline.job import run_job
from halx.populations.labelling.subclusters import apply_subclusters

run_job(snakemake, apply_subclusters)
