from halx.pipeline.job import run_job
from halx.populations.labelling.subclusters import fit_subclusters

run_job(snakemake, fit_subclusters)
