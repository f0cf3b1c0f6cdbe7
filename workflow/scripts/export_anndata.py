from halx.pipeline.job import run_job
from halx.populations.export import export_anndata

run_job(snakemake, export_anndata)
