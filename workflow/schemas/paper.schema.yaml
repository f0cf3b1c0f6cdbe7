properties:
  paper:
    description: Settings of the targets `paper` and `paper_peers`. `config/paper.yaml` holds their values and explains each.
    type: object
    additionalProperties: false
    properties:
      cohorts:
        description: Configs of data sets that you hold, and that halx cannot download.
        type: object
        additionalProperties: false
        properties:
          hsct: &own {description: The config of your copy., type: string, format: path}
          dlbcl: *own
          wnv: *own
          nd: *own
          lupus: *own
      mirror: {description: A server that has the files at the same paths as their host., type: string, pattern: "^https?://\\S+$"}
      skip:
        description: Data sets to leave out.
        type: array
        items: {type: string, enum: [levine13, levine32, gvhd, hsct, dlbcl, wnv, nd, hipc, krieg, lupus]}
      max_samples: {description: The most samples to use of a public data set., type: integer, minimum: 1}
      max_cells: {description: The most cells to use of a Levine set., type: integer, minimum: 500}
      halx:
        description: "The HAL-x paper's settings: `scaling`, `embedding` and `linkage`, as in a cohort's config."
        type: object
        propertyNames: {enum: [scaling, embedding, linkage]}
      thresholds: {description: "The thresholds of cytometree's Table 2.", type: array, items: {type: number, minimum: 0}}
      toy_cells: {description: "Points in each data set of Figs 1, 2 and S4.", type: integer, minimum: 100}
      toy_stride: {description: Fig 2 takes every nth of its clusterings., type: integer, minimum: 1}
      overview_cells: {description: Cells in Figs 3 and 4., type: integer, minimum: 300}
      gaussian_cells: {description: Cells in Fig S5., type: integer, minimum: 1000}
      runtime:
        description: Fig 5.
        type: object
        additionalProperties: false
        properties:
          sizes: {description: Numbers of cells., type: array, minItems: 1, items: {type: integer, minimum: 1000}}
          cap_seconds: {description: The most CPU time for one size., type: number, exclusiveMinimum: 0}
          cap_gb: {description: "The most memory, the cells included.", type: number, exclusiveMinimum: 0}
      lupus:
        description: The simulated study of Figs 6 and S2.
        type: object
        additionalProperties: false
        properties:
          cases: {description: Donors with lupus., type: integer, minimum: 4}
          controls: {description: Healthy donors., type: integer, minimum: 4}
          cells: {description: Events in all files together., type: integer, minimum: 1000}
      advice:
        description: The experiments on the reviewers' questions.
        type: object
        additionalProperties: false
        properties:
          seeds: {description: Fits for each setting., type: integer, minimum: 2}
          downsamples: {description: Downsample sizes., type: array, minItems: 1, items: {type: integer, minimum: 100}}
          variant_cells: {description: The downsample for comparing embeddings and classifiers., type: integer, minimum: 100}
          shuffles: {description: "Shuffles of the subjects' groups.", type: integer, minimum: 1}
