properties:
  scaling:
    description: >-
      How markers are put on one scale, after each is centred. `pooled` divides all by one standard deviation, so
      a channel that holds only noise stays small. `per_marker` is the HAL-x paper's z-score; use it when markers
      are in different units.
    enum: [pooled, per_marker]
    default: pooled
  downsample:
    description: The random sample of the cohort that the model learns from.
    type: object
    default: {}
    additionalProperties: false
    properties:
      cells:
        description: Cells in the sample, equal per file as far as the files allow.
        type: integer
        minimum: 100
        default: 300000
  embedding:
    description: The two-dimensional map whose density modes become the tree's leaves.
    type: object
    default: {}
    additionalProperties: false
    properties:
      method:
        description: >-
          `umap` is halx's own UMAP layout, `umap-learn` the reference package, and `tsne` is openTSNE
          (the paper uses t-SNE).
        enum: [umap, umap-learn, tsne]
        default: umap
      cells:
        description: The most cells to embed, out of the downsample.
        type: integer
        minimum: 100
        maximum: 300000
        default: 25000
      neighbours:
        description: Nearest neighbours of each cell in UMAP's graph.
        type: integer
        minimum: 2
        default: 8
      epochs:
        description: UMAP's passes over that graph.
        type: integer
        minimum: 20
        default: 300
      perplexity:
        description: t-SNE's perplexity.
        type: integer
        minimum: 2
        default: 30
      pca_components:
        description: Embed this many principal components instead of the markers; null for no PCA.
        type: [integer, "null"]
        minimum: 1
        default: null
      favour_rare:
        description: >-
          When there are more cells than can be embedded, thin the abundant populations and keep the rare ones
          whole. `false` takes a uniform sample, as the paper does.
        type: boolean
        default: true
      learn_metric:
        description: >-
          Before embedding, shrink the directions in which alike cells vary most, so that differences between kinds
          of cell stand out. The paper does not.
        type: boolean
        default: true
  linkage:
    description: How leaves are joined into a tree, and how cells are assigned to them.
    type: object
    default: {}
    additionalProperties: false
    properties:
      classifier:
        description: >-
          What tells two clusters apart, in training and in prediction: `linear`, `svm` (radial kernel) or
          `forest` (the paper's). `linear` is much the fastest.
        enum: [linear, svm, forest]
        default: linear
      refine:
        description: Redraw the leaves' borders in marker space before linkage. The paper does not.
        type: boolean
        default: true
      weighted:
        description: >-
          Weight each pair's separation by its distance and its number of cells, so that fragments of one
          population merge before a small distinct one does. With `false`, a cv-score is the classifier's held-out
          balanced accuracy and nothing else, as in the paper.
        type: boolean
        default: true
      min_cells:
        description: The fewest training cells that can form a leaf.
        type: integer
        minimum: 5
        default: 5
      neighbours:
        description: How many of its hardest pairs each cluster keeps after the shallow sweep (the paper's k).
        type: integer
        minimum: 1
        default: 4
      bootstraps:
        description: Members of each `svm` or `forest` ensemble. `linear` is cross-validated instead.
        type: integer
        minimum: 1
        default: 10
      cells_per_class:
        description: The most cells of one cluster that such a classifier sees.
        type: integer
        minimum: 10
        default: 500
