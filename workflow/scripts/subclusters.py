from halx.pipeline.job import run_job
from halx.populations.labelling.subclusters import collect_subclusters

run_job(snakemake, collect_subclusters)
