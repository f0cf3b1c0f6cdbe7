from halx.pipeline.job import run_job
from workflow.paper.analyses.accuracy import write_accuracy_table

run_job(snakemake, write_accuracy_table)
