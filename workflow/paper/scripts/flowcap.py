from halx.pipeline.job import run_job
from workflow.paper.figures.gating_scores import write_flowcap_table

run_job(snakemake, write_flowcap_table)
