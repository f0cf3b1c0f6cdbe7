properties:
  simulation:
    description: >-
      Analyse a simulated lupus study in place of `samples` and `panel`. The HAL-x paper's cohort has the size
      `{cases: 49, controls: 26, cells: 25900000}`.
    type: object
    additionalProperties: false
    properties:
      cases:
        description: Donors with lupus.
        type: integer
        minimum: 0
        default: 15
      controls:
        description: Healthy donors.
        type: integer
        minimum: 0
        default: 12
      cells:
        description: Events in all files together. Files vary in size.
        type: integer
        minimum: 1
        default: 270000
      tissues:
        description: The samples taken from every donor, one file each.
        type: array
        items: {type: string, enum: [PBMC, PMN]}
        minItems: 1
        uniqueItems: true
        default: [PBMC, PMN]
      batch_effect:
        description: Standard deviation of each marker's log gain between batches.
        type: number
        minimum: 0
        maximum: 2
        default: 0.1
