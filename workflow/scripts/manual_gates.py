from halx.pipeline.job import run_job
from halx.populations.labelling.manual import write_manual_labels

run_job(snakemake, write_manual_labels)
