from functools import partial

from halx.pipeline.job import read_upstream_versions, run_job
from halx.report.page import write_report

run_job(snakemake, partial(write_report, versions=read_upstream_versions(snakemake)))
