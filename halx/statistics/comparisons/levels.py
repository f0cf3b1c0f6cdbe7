"""The joint comparison of three or more levels."""

from dataclasses import replace
from itertools import combinations
from typing import override

from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.groups import TwoGroups
from halx.statistics.comparisons.kind import Comparison, ComparisonKind, SampleOutcomes
from halx.statistics.comparisons.labels import ComparisonLabels, EvidencePlot
from halx.statistics.design.matrix import MIN_SUBJECTS, Design, EffectModel


class SeveralLevels(ComparisonKind):
    """Any difference between the levels of a column, tested through every pair of them."""

    name = "levels"
    match_order = 3
    effect_model = EffectModel.PAIRWISE
    has_levels = True
    has_signed_effect = False
    evidence_plot = EvidencePlot.BOX
    labels = ComparisonLabels(
        abundance_effect="largest log2 fold change",
        state_effect="largest difference",
        test_details="; the pairs of levels were combined by Simes's rule",
        methods_sentence="The levels of {column} were compared together",
        abundance_claim="its abundance differs up to {ratio} between the levels of {column}",
        state_claim="{marker} differs by up to {difference} between the levels of {column}",
    )

    @override
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` compares more than two levels."""
        return len(entry.levels) > 2

    @override
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return each level's comparison with the control, if `entry` has one, and then the joint comparison."""
        control_comparisons = TwoGroups().build_comparisons(entry) if entry.control else []
        joint_comparison = Comparison(f"{entry.column}: all levels", self, entry.column, entry.sheet)
        return [*control_comparisons, joint_comparison.select_levels(entry.levels)]

    @override
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return each sample's level as its group."""
        return SampleOutcomes.from_levels(comparison)

    @override
    def build_pairwise_comparisons(self, comparison: Comparison) -> list[Comparison]:
        """Return a two-group comparison for each pair of levels that have samples in `comparison`."""
        observed_levels = set(comparison.sheet.get_column(comparison.column))
        return [
            replace(comparison, kind=TwoGroups()).select_levels(pair)
            for pair in combinations(comparison.levels, 2)
            if observed_levels.issuperset(pair)
        ]

    @override
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return "" if any pair of levels in `design` can be tested, and otherwise the minimum of a level."""
        if any(not pair.describe_unmet_minimum() for pair in design.pairwise_designs):
            return ""
        return f"{MIN_SUBJECTS} subjects a level"
