from halx.pipeline.job import run_job
from halx.populations.depths import cut_tree

run_job(snakemake, cut_tree)
