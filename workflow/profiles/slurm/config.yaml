# `halx run my.yaml --slurm`, or `snakemake --profile workflow/profiles/slurm`. See docs/clusters.md.
executor: slurm
jobs: 100
latency-wait: 60
# Each rule derives its memory and run time from the size of its input, and doubles both at a retry.
retries: 2
slurm-init-seconds-before-status-checks: 10

# Rules that take seconds share a submission with their neighbours, rather than each waiting in the queue.
groups:
  downsample: model
  zscore: model
  embed: model
  train: model
  name_clusters: model
  cut_tree: model
  collect: tables
  count: tables
  count_events: tables
  phenotypes: tables
  gate_tables: tables
  lab_gates: tables
  count_populations: findings
  medians: findings
  population_medians: findings
  score: findings
  count_shared: findings
  differential: findings
  cluster_auc: findings
  list_findings: findings
  predict_subjects: findings
  flag_batches: findings
  sample_quality: findings
  pregate_tests: findings
  doubts: findings
  variance_components: findings
  variability_figure: findings
  gate_agreement: findings
  atlas: findings
  embedding_table: findings
  cluster_figures: findings
  sample_figures: findings
  comparison_figures: findings
  page_cells: findings
  report_page: findings
