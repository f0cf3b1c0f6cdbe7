from halx.pipeline.job import run_job
from halx.preprocessing.ingest import fit_cohort_pregates

run_job(snakemake, fit_cohort_pregates)
