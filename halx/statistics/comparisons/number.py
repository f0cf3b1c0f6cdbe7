"""The association with a numeric column, such as age."""

import statistics
from typing import override

from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.kind import Comparison, ComparisonKind, SampleOutcomes
from halx.statistics.comparisons.labels import QUARTILE_CONTRAST, ComparisonLabels, EvidencePlot
from halx.statistics.design.matrix import MIN_SUBJECTS, Design


class Number(ComparisonKind):
    """A column of numbers, with no levels named. The term is the number, and the test uses its ranks."""

    name = "number"
    match_order = 2
    is_rank_transformed = True
    prediction_metric = "concordance"
    evidence_plot = EvidencePlot.SCATTER
    labels = ComparisonLabels(
        abundance_effect="log2 fold change, 75th v 25th percentile of {column}",
        state_effect="difference, 75th v 25th percentile of {column}",
        test_details=", against the ranks of {column}",
        methods_sentence="Populations were related to {column}, as a number",
        abundance_claim="its abundance is {ratio} {direction} " + QUARTILE_CONTRAST + " of {column}",
        state_claim="{marker} is {difference} {direction} " + QUARTILE_CONTRAST + " of {column}",
    )

    @override
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` names no level, and its column holds numbers."""
        if entry.control or entry.case:
            return False
        return entry.non_missing_sheet.parse_numbers(entry.column) is not None

    @override
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return one comparison, of the samples that have a value in the column of `entry`."""
        return [Comparison(entry.column, self, entry.column, entry.non_missing_sheet)]

    @override
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return each sample's number as the term."""
        return SampleOutcomes.from_term(comparison.sheet.parse_numbers(comparison.column) or [])

    @override
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return the minimum that `design` does not meet, or "". Values other than the mode count as a group."""
        if len(set(design.subject_codes)) < MIN_SUBJECTS or len(set(design.unit_codes)) < 2 * MIN_SUBJECTS:
            return f"{2 * MIN_SUBJECTS} subjects"
        subject_values = set(zip(design.subject_codes, design.term, strict=True))
        mode = statistics.mode(sorted(value for _, value in subject_values))
        subject_count = len({subject for subject, value in subject_values if value != mode})
        if subject_count < MIN_SUBJECTS:
            return f"{MIN_SUBJECTS} subjects with a value other than {mode:g} (found {subject_count})"
        return ""
