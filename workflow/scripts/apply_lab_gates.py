from halx.pipeline.job import run_job
from halx.populations.labelling.lab_gates import apply_lab_gates

run_job(snakemake, apply_lab_gates)
