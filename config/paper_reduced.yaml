# A quick run through every kind of result, for tests. Its figures are too small to quote.
#   snakemake --cores all paper --configfile config/paper_reduced.yaml
paper:
  skip: [levine13, hsct, dlbcl, krieg]
  max_samples: 5
  max_cells: 1500
  halx:
    embedding: {cells: 400}
    linkage: {bootstraps: 5}
  thresholds: [0.1]
  toy_cells: 200
  toy_stride: 17
  overview_cells: 400
  gaussian_cells: 30000
  runtime: {sizes: [1000, 3000]}
  lupus: {cases: 5, controls: 5, cells: 12000}
  advice: {seeds: 2, downsamples: [300, 1000], variant_cells: 200, shuffles: 1}
