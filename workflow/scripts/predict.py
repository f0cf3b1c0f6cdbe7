from halx.pipeline.job import run_job
from halx.populations.labelling.hal import predict_shard

run_job(snakemake, predict_shard)
