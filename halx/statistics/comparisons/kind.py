"""The interface of a comparison kind. Needs no NumPy."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

from halx.cohort.config_types import ComparisonConfig
from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.labels import ComparisonLabels, EvidencePlot
from halx.statistics.design.matrix import ComparisonModel
from halx.statistics.design.replicates import Replicates
from halx.statistics.design.sheet_columns import SheetView


@dataclass(frozen=True)
class Comparison:
    """One comparison that a config entry requests, before it is divided into strata."""

    name: str
    kind: ComparisonKind
    column: str
    sheet: SheetView  # only the rows that are compared
    levels: tuple[str, ...] = ()  # the control first
    secondary_column: str = ""  # another compared column, such as that of visits or of events
    secondary_levels: tuple[str, ...] = ()

    def select_levels(self, levels: Sequence[str]) -> Self:
        """Return the comparison of `levels`, restricted to the rows that have one of them in `column`."""
        is_selected = [level in levels for level in self.sheet.get_column(self.column)]
        return replace(self, sheet=self.sheet.filter_rows(is_selected), levels=tuple(levels))


class SampleOutcomes(NamedTuple):
    """The fields of `Design` that a kind computes, each with an entry for each sample."""

    term: list[float]
    is_case: list[bool]
    group: list[str]
    visit: list[str]

    @classmethod
    def from_term(cls, term: list[float]) -> Self:
        """Return outcomes that consist of `term` alone, with no cases, groups or visits."""
        blanks = [""] * len(term)
        return cls(term, is_case=[False] * len(term), group=blanks, visit=blanks)

    @classmethod
    def from_levels(cls, comparison: Comparison) -> Self:
        """Return outcomes whose groups are the levels of `comparison`, and whose cases are its last level."""
        groups = comparison.sheet.get_column(comparison.column)
        is_case = [level == comparison.levels[-1] for level in groups]
        return cls(list(map(float, is_case)), is_case, groups, visit=[""] * len(groups))


class ComparisonKind(ComparisonModel):
    """All that is specific to one kind of comparison. `registry.py` discovers its subclasses."""

    labels: ClassVar[ComparisonLabels]
    evidence_plot: ClassVar[EvidencePlot]
    # Kinds are matched in this order. One that its own config key selects keeps the default, and so precedes those
    # that the column's values select.
    match_order: ClassVar[int] = 0
    has_levels: ClassVar[bool] = False  # the compared column is categorical, so it can colour the samples
    has_visits: ClassVar[bool] = False  # samples are paired across visits, not across groups
    has_signed_effect: ClassVar[bool] = True  # an effect has a direction, and one relative to the parent

    @abstractmethod
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` requests this kind, given that no kind of lower `match_order` does."""

    @abstractmethod
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return the comparisons that `entry` requests. Raise HalxError if it or the sheet is invalid."""

    @abstractmethod
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return the outcome of each row of `comparison.sheet`, which is one stratum."""

    def get_column_names(self, config: ComparisonConfig) -> list[str]:
        """Return the sheet columns that `config` names under keys that only this kind has."""
        return []

    def validate_replicates(
        self, comparison: Comparison, outcomes: SampleOutcomes, replicates: Replicates
    ) -> None:
        """Raise HalxError if the `outcomes` of `comparison` contradict its `replicates`. By default none do."""

    def build_pairwise_comparisons(self, comparison: Comparison) -> list[Comparison]:
        """Return the comparisons whose tests `EffectModel.PAIRWISE` combines in the stratum `comparison`."""
        return []
