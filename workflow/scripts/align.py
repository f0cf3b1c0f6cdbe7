from halx.pipeline.job import run_job
from halx.preprocessing.cohort_alignment import align_batches

run_job(snakemake, align_batches)
