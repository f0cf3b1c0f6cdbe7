from halx.pipeline.job import run_job
from halx.preprocessing.gates.verification import parse_gates

run_job(snakemake, parse_gates)
