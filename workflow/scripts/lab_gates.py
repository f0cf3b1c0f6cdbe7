from halx.pipeline.job import run_job
from halx.populations.labelling.lab_gates import collect_lab_gates

run_job(snakemake, collect_lab_gates)
