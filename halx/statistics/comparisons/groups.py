"""The comparison of two groups: cases against controls."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, override

from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.kind import Comparison, ComparisonKind, SampleOutcomes
from halx.statistics.comparisons.labels import ComparisonLabels, EvidencePlot
from halx.statistics.design.matrix import MIN_SUBJECTS, Design, SubjectCounts

if TYPE_CHECKING:
    from halx.numerics.arrays import BoolArray, Int64Array

MIN_BLOCKS_PER_GROUP = 2


class TwoGroups(ComparisonKind):
    """The level `case` against the level `control`. The term is 1 for cases and 0 for controls."""

    name = "groups"
    match_order = 3
    has_cases = True
    has_levels = True
    has_ratio_effect = True
    has_auc = True
    prediction_metric = "AUC"
    evidence_plot = EvidencePlot.BOX
    labels = ComparisonLabels(
        abundance_effect="log2 fold change",
        state_effect="difference",
        methods_sentence="In {column}, {case} was compared with {control}",
        abundance_claim="{ratio} as abundant in {higher_level} as in {lower_level}",
        state_claim="{marker} is {difference} {direction} in {case} than in {control}",
        auc_claim="its cells tell {case} from {control} with an AUC of {auc}",
        ratio_name="{case}/{control}",
        typical_effect_claim="The typical population’s ratio is {ratio}",
        pregate_claim=(
            "{case_percent:.3g}% of the events that reach it in {case} and {control_percent:.3g}% in {control}"
        ),
    )

    @override
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` compares exactly two levels."""
        return len(entry.levels) == 2

    @override
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return a comparison with the control for each other level of `entry`."""
        control, *cases = entry.levels
        comparisons = []
        for case in cases:
            comparison = Comparison(f"{entry.column}: {case} v {control}", self, entry.column, entry.sheet)
            comparisons.append(comparison.select_levels((control, case)))
        return comparisons

    @override
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return each sample's group, with the case indicator as the term."""
        return SampleOutcomes.from_levels(comparison)

    @override
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return the minimum of subjects or blocks that a group of `design` does not meet, or ""."""
        return describe_unmet_group_minimum(design, visit_count=1)

    @override
    def has_enough_subjects(self, counts: SubjectCounts, unit_counts: Int64Array) -> BoolArray:
        """Return whether each test's `counts` have MIN_SUBJECTS in both groups."""
        return (counts.cases >= MIN_SUBJECTS) & (counts.controls >= MIN_SUBJECTS)


def describe_unmet_group_minimum(design: Design, visit_count: int) -> str:
    """Return the minimum that a group of `design` does not meet at one of `visit_count` visits, or ""."""
    subject_counts = _count_by_group_and_visit(design, design.subject_codes, visit_count)
    if min(subject_counts) < MIN_SUBJECTS:
        return f"{MIN_SUBJECTS} subjects in each (found {' and '.join(map(str, subject_counts))})"
    block_counts = _count_by_group_and_visit(design, design.replicates.independent_codes, visit_count)
    if min(block_counts) < MIN_BLOCKS_PER_GROUP:
        block_columns = design.replicates.block_columns
        return (
            f"two of {' or '.join(block_columns)} in each: with one, the groups differ as any two of them would. "
            f"To take its subjects as independent anyway, put {', '.join(block_columns)} under `ignore`"
        )
    return ""


def _count_by_group_and_visit(design: Design, codes: Sequence[int], visit_count: int) -> list[int]:
    """Count the distinct `codes` of the cases and then of the controls, at each of `visit_count` visits."""
    memberships = set(zip(codes, design.is_case, design.visit, strict=True))
    counts: Counter[tuple[bool, str | None]] = Counter((is_case, visit) for _, is_case, visit in memberships)
    # None stands for a visit at which this stratum has no sample.
    visits = [*sorted(set(design.visit)), None][:visit_count]
    return [counts[is_case, visit] for is_case in (True, False) for visit in visits]
