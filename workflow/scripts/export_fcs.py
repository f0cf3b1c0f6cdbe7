from halx.pipeline.job import run_job
from halx.populations.export import export_fcs

run_job(snakemake, export_fcs)
