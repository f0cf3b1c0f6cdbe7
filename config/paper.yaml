# The settings of `snakemake --cores all paper` and `paper_peers`; docs/papers.md describes both.
# To change some, put those alone in a file and pass it with --configfile, as paper_reduced.yaml does.
paper:
  # Data that you hold and halx cannot download: any of hsct, dlbcl, wnv, nd and lupus, each as an ordinary
  # cohort's config. The FlowCAP sets need manual labels, and lupus needs a `comparison`.
  #   cohorts: {wnv: wnv/config.yaml, lupus: lupus/config.yaml}
  cohorts: {}

  skip: []                         # data sets to leave out, by their names in resources/datasets.yaml
  # mirror: http://my-server:8000  # serves the files at the same paths as their host
  # max_samples: 6                 # of each public set
  # max_cells: 20000               # of each Levine set

  # The HAL-x paper's settings. It embeds 100,000 to 200,000 cells.
  # It gives neither `min_cells` nor `bootstraps`, so those are guesses.
  halx:
    scaling: per_marker
    embedding: {method: tsne, cells: 200000, favour_rare: false, learn_metric: false}
    linkage: {classifier: forest, refine: false, weighted: false, min_cells: 20, bootstraps: 10}

  thresholds: [0.05, 0.1, 0.15, 0.2, 0.25]  # cytometree's Table 2

  toy_cells: 1500          # Figs 1, 2 and S4: scikit-learn's own size
  toy_stride: 1            # Fig 2 takes every nth of its clusterings
  overview_cells: 1800     # Figs 3 and 4
  gaussian_cells: 1000000  # Fig S5

  runtime:                 # Fig 5. The caps are for one method at one size, on one core
    sizes: [1000, 10000, 100000, 1000000, 10000000]
    cap_seconds: 60
    cap_gb: 8

  # Figs 6 and S2, unless `cohorts` has lupus. The paper's size is {cases: 49, controls: 26, cells: 25900000}.
  lupus: {cases: 15, controls: 12, cells: 270000}

  advice:                  # the reviewers' questions
    seeds: 3
    downsamples: [1000, 3000, 10000, 30000, 100000]
    variant_cells: 5000    # the downsample on which embeddings and classifiers are compared
    shuffles: 3
