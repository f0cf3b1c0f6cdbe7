from halx.pipeline.job import run_job
from halx.populations.labelling.cytometree_tables import write_gate_tables

run_job(snakemake, write_gate_tables)
