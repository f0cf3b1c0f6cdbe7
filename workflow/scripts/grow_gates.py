from halx.pipeline.job import run_job
from halx.populations.labelling.cytometree import fit_gates

run_job(snakemake, fit_gates)
