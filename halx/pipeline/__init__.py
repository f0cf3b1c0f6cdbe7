"""The workflow's runtime: cohort planning, the manifest of results, job execution and the Snakemake adapter."""
