from halx.pipeline.job import run_job
from workflow.paper.figures.gating_example import write_phenotype_table

run_job(snakemake, write_phenotype_table)
