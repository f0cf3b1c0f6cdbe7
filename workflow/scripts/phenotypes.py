from halx.pipeline.job import run_job
from halx.populations.labelling.phenotypes import collect_phenotypes

run_job(snakemake, collect_phenotypes)
