"""The types of a validated config whose defaults are filled in.

A key is required here if its schema in `workflow/schemas` requires it or gives it a default. The schemas
describe each key's meaning and range. Paths are absolute in a config that `load_config` has read.
"""

from typing import Any, Literal, NotRequired, TypedDict


class SimulationConfig(TypedDict):
    """`simulation`: the size of the simulated study. `cells` is the total over all samples."""

    cases: int
    controls: int
    cells: int
    tissues: list[str]
    batch_effect: float


class PregateConfig(TypedDict, total=False):
    """An entry of `pregates` that is a mapping. `low` and `high` bound the values of `channel`."""

    gate: str
    gates: str
    channel: str
    low: float
    high: float


class AlignmentConfig(TypedDict):
    """`alignment`: the reference samples for batch alignment, which is off if `references` is empty."""

    references: list[str]
    cells: int


class DownsampleConfig(TypedDict):
    """`downsample`: the size of the training sample."""

    cells: int


class EmbeddingConfig(TypedDict):
    """`embedding`: the parameters of HAL-x's two-dimensional embedding."""

    method: Literal["umap", "umap-learn", "tsne"]
    cells: int
    neighbours: int
    epochs: int
    perplexity: int
    pca_components: int | None
    favour_rare: bool
    learn_metric: bool


class LinkageConfig(TypedDict):
    """`linkage`: the parameters of HAL-x's merging of clusters by classifier accuracy."""

    classifier: Literal["linear", "svm", "forest"]
    refine: bool
    weighted: bool
    min_cells: int
    neighbours: int
    bootstraps: int
    cells_per_class: int


class DepthsConfig(TypedDict):
    """`depths`: the cuts of the cluster tree to report, by cv-score and by cluster count."""

    cv_scores: list[float]
    clusters: list[int]


class GatingConfig(TypedDict):
    """`gating`: the parameters of cytometree. `levels` maps a marker to its number of expression levels."""

    enabled: bool
    method: Literal["valley", "paper"]
    per_sample: bool
    threshold: float
    min_cells: NotRequired[int]
    max_leaves: NotRequired[int]
    cells: int
    first_markers: list[str]
    skip_zeros: bool
    levels: dict[str, int]
    phenotypes: NotRequired[str]


class LearnedCellTypesConfig(TypedDict):
    """`cell_types` as a mapping: the source of the labels from which cell types are learned."""

    learn: Literal["gates", "manual"]


class SubclusterConfig(TypedDict):
    """An entry of `subclusters`: the population to cluster again, and the markers to use."""

    of: str
    markers: NotRequired[list[str]]


class SortingConfig(TypedDict):
    """An entry of `sorting` that is a mapping: the target population, markers and maximum gate count."""

    of: str
    markers: NotRequired[list[str]]
    gates: NotRequired[int]


# A comparison's `change`: a sample sheet column and two of its levels. `from` is a Python keyword.
ChangeConfig = TypedDict("ChangeConfig", {"column": str, "from": str, "to": str})


class ComparisonConfig(TypedDict):
    """`comparison`, or an entry of it: the sample sheet columns and levels that define a design."""

    column: str
    case: NotRequired[str]
    control: NotRequired[str]
    change: NotRequired[ChangeConfig]
    time: NotRequired[str]
    event: NotRequired[str]
    within: NotRequired[str]
    covariates: list[str]
    blocks: NotRequired[list[str]]
    subject: NotRequired[str]
    paired: NotRequired[bool]
    ignore: NotRequired[list[str]]
    predict: NotRequired[bool]
    name: NotRequired[str]


class AucConfig(TypedDict):
    """`auc`: the parameters of the random forests that classify a population's cells by group."""

    trees: int
    cells: int
    min_subjects: int


class ScoringConfig(TypedDict):
    """`scoring`: whether cells with the manual label 0 are background, or are excluded from scores."""

    background: bool


class VariabilityConfig(TypedDict):
    """`variability`: the path of an external count table for the variance components."""

    counts: NotRequired[str]


class ShareConfig(TypedDict):
    """`share`: additional sample sheet columns and FCS keywords to include in the report and exports."""

    columns: list[str]
    keywords: list[str]


class Config(TypedDict):
    """A cohort's whole config. `paper` is only read by the workflow in `workflow/paper`."""

    name: str
    seed: int
    samples: NotRequired[str]
    panel: NotRequired[str]
    simulation: NotRequired[SimulationConfig]
    model: NotRequired[str]
    compensation: NotRequired[str]
    pregates: list[str | PregateConfig]
    alignment: AlignmentConfig
    scaling: Literal["pooled", "per_marker"]
    downsample: DownsampleConfig
    embedding: EmbeddingConfig
    linkage: LinkageConfig
    depths: DepthsConfig
    curation: NotRequired[str]
    gating: GatingConfig
    gates: NotRequired[str]
    cell_types: NotRequired[str | LearnedCellTypesConfig]
    subclusters: NotRequired[list[SubclusterConfig]]
    sorting: NotRequired[list[str | int | SortingConfig]]
    populations: NotRequired[str]
    scoring: ScoringConfig
    comparison: NotRequired[ComparisonConfig | list[ComparisonConfig]]
    auc: AucConfig
    variability: VariabilityConfig
    export: list[Literal["fcs", "anndata"]]
    share: ShareConfig
    paper: NotRequired[dict[str, Any]]
