properties:
  comparison:
    description: What to compare, in every population's abundance and markers. One comparison, or a list.
    type: [object, array]
    minItems: 1
    additionalProperties: false
    properties: &comparison
      column:
        description: The sample sheet's column of groups or, without `control`, of numbers.
        type: string
        default: group
      case:
        description: The level whose effects are reported, such as lupus. Without it, every other level, and all together.
        type: string
      control:
        description: The level that effects are measured against, such as healthy.
        type: string
      change:
        description: Compares the groups' change between two visits.
        type: object
        additionalProperties: false
        required: [column, from, to]
        properties:
          column: {description: The column of visits., type: string}
          from: {description: The earlier visit., type: string}
          to: {description: The later visit., type: string}
      time:
        description: For survival, the column with the length of follow-up.
        type: string
      event:
        description: For survival, the column with 1 where the event happened and 0 where follow-up ended without it.
        type: string
      within:
        description: A column, such as tissue, in each of whose levels the comparison is made separately.
        type: string
      covariates:
        description: >-
          Columns to adjust for, such as age and sex. A column of many numbers is a spline, any other a category.
          Batches, sites and pairing by subject need not be listed.
        type: array
        items: {type: string}
        default: []
      blocks:
        description: Columns, such as cage or litter, whose members are more alike than others.
        type: array
        items: {type: string}
      subject:
        description: The column that names the subjects, if halx does not know its heading.
        type: string
      paired:
        description: Whether a subject's name in two groups is one subject. Needed where each group counts from 1.
        type: boolean
      ignore:
        description: Columns that are not to be taken for subjects, blocks or batches.
        type: array
        items: {type: string}
      predict:
        description: Also predict each subject's outcome, by a sparse model under nested cross-validation.
        type: boolean
      name:
        description: What tables and the report call the comparison.
        type: string
    items: {type: object, additionalProperties: false, properties: *comparison}
  auc:
    description: The random forest that separates each cluster's case cells from its control cells.
    type: object
    default: {}
    additionalProperties: false
    properties:
      trees:
        description: Trees for each cluster. Every tree has a third of the subjects held out.
        type: integer
        minimum: 60
        default: 240
      cells:
        description: Cells of each cluster, shared equally between the samples, at 10 to 500 for each.
        type: integer
        minimum: 1
        default: 10000
      min_subjects:
        description: Subjects that each group needs in a cluster; with fewer it is listed as untested.
        type: integer
        minimum: 4
        default: 4
  alignment:
    description: Batch alignment, within populations, before scaling. It needs a `batch` column.
    type: object
    default: {}
    additionalProperties: false
    properties:
      references:
        description: >-
          Turns alignment on. The samples that should look alike, at least one in every batch; or `all`, where the
          groups are balanced over the batches.
        type: array
        items: {type: string, words: [all]}
        default: []
      cells:
        description: Cells drawn from each batch's references to fit it.
        type: integer
        minimum: 1000
        default: 50000
