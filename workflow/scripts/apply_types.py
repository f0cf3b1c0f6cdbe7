from halx.pipeline.job import run_job
from halx.populations.labelling.cell_types import apply_types

run_job(snakemake, apply_types)
