properties:
  compensation:
    type: string
    minLength: 1
    format: path
    words: [file, none]
    description: >-
      `file` applies each FCS file's own spillover matrix, `none` leaves the values as they are, and any other
      text is the path of a matrix to apply to every file. There is no default: when a file carries a matrix
      and this key is absent, the run stops and asks.
  gates:
    type: string
    format: path
    description: A FlowJo 10 workspace or Gating-ML 2.0 file. Its gates are counted, tested and drawn.
  cell_types:
    type: [string, object]
    format: path
    words: [human, mouse]
    additionalProperties: false
    required: [learn]
    description: >-
      Name the cells: `human`, `mouse`, the path of a marker table, or `{learn: gates}` or `{learn: manual}`.
    properties:
      learn:
        type: string
        enum: [gates, manual]
        description: Learn the types from the samples that have the lab's gates, or manual labels.
  subclusters:
    type: array
    description: Populations to cluster again, each on its own markers and map.
    items:
      type: object
      additionalProperties: false
      required: [of]
      properties:
        of:
          type: string
          description: A cell type, gate, phenotype or cluster, by its name; or a cluster's id.
        markers:
          type: array
          items: {type: string}
          description: Type or state markers to cluster it on. By default, the type markers.
  sorting:
    type: array
    description: Populations to find sorting gates for, each by its name or as a mapping.
    items:
      type: [string, integer, object]
      additionalProperties: false
      required: [of]
      properties:
        of:
          type: string
          description: A cell type, subcluster, gate, phenotype, manual label or cluster, by its name; or a cluster's id.
        markers:
          type: array
          items: {type: string}
          description: The markers that the sorter's panel has. By default, the type markers.
        gates:
          type: integer
          minimum: 1
          maximum: 8
          description: The most gates to use; 4 by default.
  pregates:
    type: array
    default: []
    description: >-
      Events to remove before any analysis, in order. `time`, `saturated`, `beads`, `debris`, `dead`, `singlets` and
      `cd45` find their channels and their ranges, unless these are given. A gate of any other name needs both.
    items:
      type: [string, object]
      additionalProperties: false
      properties:
        gate:
          type: string
          description: "One of the automatic gates, or your own name for a range."
        gates:
          type: string
          description: In place of `gate`, keep the cells in this gate of the `gates` file.
        channel:
          type: string
          description: A marker or channel of the files. It need not be in the panel.
        low:
          type: number
          description: The least value kept, after compensation and before the transform.
        high:
          type: number
          description: The greatest value kept, after compensation and before the transform.
