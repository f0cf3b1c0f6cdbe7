properties:
  name:
    type: string
    pattern: '^(?!(paper|simulated-data)$)\w[\w\u0300-\u036f .()+-]{0,99}$'
    description: Results go to `results/<name>/`; by default the config file names them. Letters, digits, spaces and `_ . - + ( )`; not `paper` or `simulated-data`.
  samples:
    type: string
    format: path
    description: The sample sheet.
  panel:
    type: string
    format: path
    description: The panel. With `model`, it only adds state markers and may be left out.
  model:
    type: string
    format: path
    description: A saved `model.npz` to map this cohort onto, with its transforms and pre-gates, in place of training.
  seed:
    type: integer
    minimum: 0
    maximum: 4294967295
    default: 0
    description: Seeds every random draw.
  depths:
    type: object
    default: {}
    additionalProperties: false
    description: The depths to report. The first one listed is the main depth. With none, the model chooses it, and four more around it.
    properties:
      cv_scores:
        type: array
        default: []
        items: {type: number, minimum: 0, maximum: 1}
        description: Depths by cv-score, from 0.5 (every leaf) to 1 (one cluster).
      clusters:
        type: array
        default: []
        items: {type: integer, minimum: 1}
        description: Depths by number of clusters.
  curation:
    type: string
    format: path
    description: A table that names and merges clusters.
  populations:
    type: string
    format: path
    description: A table with the columns `label` and `population`, which names numbered manual labels. Labels with one name are one population.
  scoring:
    type: object
    default: {}
    additionalProperties: false
    description: How populations are scored against manual labels.
    properties:
      background:
        type: boolean
        default: false
        description: Cells labelled 0 are the background to a rare population, and count against a cluster. Otherwise they are ungated, and left out.
  export:
    type: array
    default: []
    items: {enum: [fcs, anndata]}
    description: Copies of the cells with their clusters. `fcs` is a file for each sample, for FlowJo; `anndata` is one `.h5ad` file.
  share:
    type: object
    default: {}
    additionalProperties: false
    description: What else may go into the report and the exports. By default they hold only what the analysis uses.
    properties:
      columns:
        type: array
        default: []
        items: {type: string}
        description: Further columns of the sample sheet, to colour the report by and to export.
      keywords:
        type: array
        default: []
        items: {type: string}
        description: Further keywords to keep in exported FCS files, such as `$DATE`; or a CSV file's columns of text, whose levels become keywords.
