properties:
  gating:
    description: Automatic gating with cytometree, on the type markers.
    type: object
    default: {}
    additionalProperties: false
    properties:
      enabled:
        description: Whether to gate at all.
        type: boolean
        default: true
      method:
        description: >-
          `valley` gates where a marker's density has a valley. `paper` is the published rule, and always
          grows a tree for each sample.
        type: string
        enum: [valley, paper]
        default: valley
      per_sample:
        description: >-
          Grow a tree for each sample, not one for the cohort with thresholds adapted to each sample. Leaves
          then differ between samples, so they get scores, and only phenotypes are compared.
        type: boolean
        default: false
      threshold:
        description: The least D, the fall in AIC per cell from a second normal, that a gate needs.
        type: number
        minimum: 0
        default: 0.1
      min_cells:
        description: The smallest leaf, among the cells that the tree is grown on. By default 25, or 5 for `paper`.
        type: integer
        minimum: 1
      max_leaves:
        description: >-
          The most leaves in a tree; the strongest gates are kept. By default 64 for the cohort's tree, and
          1000 for a sample's.
        type: integer
        minimum: 1
        maximum: 32767
      cells:
        description: Cells to grow a tree on, drawn equally from each file. Every cell is then gated.
        type: integer
        minimum: 100
        maximum: 2000000
        default: 200000
      first_markers:
        description: Markers to gate on first, in this order, whatever their D.
        type: array
        items: {type: string}
        default: []
      skip_zeros:
        description: For `paper` on mass cytometry, fit the non-zero values only, and call zeros negative.
        type: boolean
        default: false
      levels:
        description: >-
          Markers whose number of levels is fixed, as in `{CD45RA: 3}`: 2 for - and +, or 3 for -, + and ++.
          The others' is found from the cells.
        type: object
        additionalProperties: {type: integer, enum: [2, 3]}
        default: {}
      phenotypes:
        description: >-
          A table of named populations to count, with lines such as `CD4 naive: CD4+ CD8- CCR7+ CD45RA+`, or
          `t_cells` for the ten of the cytometree paper.
        type: string
        format: path
        words: [t_cells]
  variability:
    description: >-
      Each population's variance between subjects, between centres and within both. It is estimated when the
      sample sheet has `subject` and `centre`, or from `counts`.
    type: object
    default: {}
    additionalProperties: false
    properties:
      counts:
        description: >-
          A table of counts made elsewhere, to analyse as well. It has `subject`, `centre` and `events`, and
          either a column for each population or the columns `population` and `cells`.
        type: string
        format: path
