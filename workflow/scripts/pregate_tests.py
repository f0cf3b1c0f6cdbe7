from halx.pipeline.job import run_job
from halx.quality.warnings import write_pregate_tests

run_job(snakemake, write_pregate_tests)
