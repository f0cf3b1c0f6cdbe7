"""The parameters that the sources' rules pass to their jobs. The Snakefile builds them, so they need no NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from halx.cohort.cell_type_table import CellTypeDefinition
from halx.cytometree.settings import TreeSettings

# Each phenotype's name, and the expression level that it requires of each marker.
type Phenotypes = Sequence[tuple[str, Mapping[str, int]]]


@dataclass(frozen=True)
class GatingPlan:
    """The validated settings of cytometree. The default, with no markers, means that gating is disabled.

    Attributes:
        settings: How a tree is grown.
        markers: The type markers, then the state markers that `level_counts` or `phenotypes` use.
        type_marker_count: The number of type markers. Only they can split the tree.
        level_counts: The number of expression levels, for each marker that the config gives one.
        phenotypes: The phenotypes to count.
        has_shared_tree: Whether one tree is fitted to the cohort, rather than one to each sample.
        max_cells: The size of the subsample that a tree is fitted to.
        seed: The seed of that subsample.
    """

    settings: TreeSettings = field(default_factory=TreeSettings)
    markers: Sequence[str] = ()
    type_marker_count: int = 0
    level_counts: Mapping[str, int] = field(default_factory=dict)
    phenotypes: Phenotypes = ()
    has_shared_tree: bool = False
    max_cells: int = 0
    seed: int = 0

    @property
    def uses_state_markers(self) -> bool:
        """Whether `markers` includes a state marker."""
        return len(self.markers) > self.type_marker_count

    def index_phenotypes(self, markers: Sequence[str]) -> list[dict[int, int]]:
        """Return each phenotype's required levels, keyed by the index of the marker in `markers`."""
        return [
            {markers.index(marker): level for marker, level in levels.items()}
            for _, levels in self.phenotypes
        ]


@dataclass(frozen=True)
class CellTypePlan:
    """How cell types are fitted: from `definitions`, or from the labels of `truth_method` in `training_samples`."""

    definitions: tuple[CellTypeDefinition, ...] = ()
    truth_method: str = ""
    training_samples: tuple[str, ...] = ()


@dataclass(frozen=True)
class SubclusterRequest:
    """An entry of `subclusters`: the `parent` population as the config names it, and the `markers` to cluster on."""

    parent: str
    markers: tuple[str, ...]
