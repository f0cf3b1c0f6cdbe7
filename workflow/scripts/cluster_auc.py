from halx.findings.tables import cluster_auc
from halx.pipeline.job import run_job

run_job(snakemake, cluster_auc)
