from halx.pipeline.job import run_job
from halx.populations.labelling.cell_types import fit_types

run_job(snakemake, fit_types)
