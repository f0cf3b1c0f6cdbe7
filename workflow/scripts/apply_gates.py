from halx.pipeline.job import run_job
from halx.populations.labelling.cytometree import apply_gates

run_job(snakemake, apply_gates)
