from halx.pipeline.job import run_job
from halx.populations.cluster_type_names import name_clusters

run_job(snakemake, name_clusters)
