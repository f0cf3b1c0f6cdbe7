from halx.pipeline.job import run_job
from workflow.paper.analyses.overview import fit_overview

run_job(snakemake, fit_overview)
