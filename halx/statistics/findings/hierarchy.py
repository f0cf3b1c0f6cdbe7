"""Group the significant tests of nested populations into findings, each led by the depth that explains it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

import numpy as np

from halx.numerics.arrays import Float64Array, Int64Array

ABUNDANCE_TEST = "abundance"
STATE_TEST = "state"
AUC_TEST = "auc"
# Fractions of a population's cells: with these in another population, it is inside that one, or overlaps it.
MIN_CONTAINED_FRACTION = 0.8
MIN_OVERLAP_FRACTION = 0.5

type Relation = Literal["same", "inside", "around", "overlapping", ""]


@dataclass(eq=False)
class HypothesisTest:
    """A significant test of one population."""

    row_index: int  # in the table of `selection.combine_tests`
    kind: str  # ABUNDANCE_TEST, STATE_TEST or AUC_TEST
    population_index: int
    marker: str
    effect: float  # on a scale where a population's effect is the weighted mean of its subsets'
    weighted_p_value: float  # the p-value divided by the test's weight
    is_named: bool  # a population with a name that the user knows takes precedence over an equivalent cluster


@dataclass(eq=False)
class Finding:
    """One change: the test that reports it, and the other tests that detect it."""

    lead_test: HypothesisTest
    nested_tests: list[HypothesisTest] = field(default_factory=list)

    @property
    def weighted_p_value(self) -> float:
        """The weighted p-value of `lead_test`."""
        return self.lead_test.weighted_p_value

    @property
    def tests(self) -> list[HypothesisTest]:
        """`lead_test`, followed by `nested_tests`."""
        return [self.lead_test, *self.nested_tests]


class PopulationOverlaps:
    """The containment of populations in each other, across depths and sources."""

    def __init__(self, overlaps: Float64Array) -> None:
        """`overlaps` (populations, populations) has the fraction of all cells that each pair has in common."""
        self._sizes = np.diag(overlaps).clip(1e-300)
        # The fraction of each row's cells that are in each column.
        self._containment = overlaps / self._sizes[:, None]

    def count_equivalents(self) -> Int64Array:
        """Return how many populations have the same cells as each population, including itself."""
        is_equivalent = np.minimum(self._containment, self._containment.T) >= MIN_CONTAINED_FRACTION
        return np.maximum(is_equivalent.sum(axis=1), 1)

    def classify_relation(self, test: HypothesisTest, lead_test: HypothesisTest) -> Relation:
        """Return how the population of `test` relates to that of `lead_test`; "" if they overlap too little."""
        fraction_in_lead = self._containment[test.population_index, lead_test.population_index]
        fraction_of_lead = self._containment[lead_test.population_index, test.population_index]
        if min(fraction_in_lead, fraction_of_lead) >= MIN_CONTAINED_FRACTION:
            return "same"
        if max(fraction_in_lead, fraction_of_lead) >= MIN_CONTAINED_FRACTION:
            return "inside" if fraction_in_lead > fraction_of_lead else "around"
        return "overlapping" if max(fraction_in_lead, fraction_of_lead) >= MIN_OVERLAP_FRACTION else ""

    def group_findings(self, tests: Sequence[HypothesisTest]) -> list[Finding]:
        """Group one design's significant `tests`: a lineage gets one finding of abundance and one of markers."""
        tests_by_change = defaultdict(list)
        for test in tests:
            tests_by_change[test.kind, test.marker, test.effect > 0].append(test)
        candidates: list[Finding] = []
        for change_tests in tests_by_change.values():
            candidates += self._group_by_lineage(change_tests)
        candidates.sort(key=lambda finding: (finding.lead_test.kind == AUC_TEST, finding.weighted_p_value))

        findings: list[Finding] = []
        for candidate in candidates:
            for finding in findings:
                if self._is_redundant(candidate, finding):
                    finding.nested_tests += candidate.tests
                    break
            else:
                findings.append(candidate)
        return findings

    def _is_redundant(self, candidate: Finding, finding: Finding) -> bool:
        """Return whether `candidate`, of another marker or the AUC, should be nested under `finding`.

        A marker is, if it changes in the population of `finding` too, and in none that is much larger.
        """
        if ABUNDANCE_TEST in (candidate.lead_test.kind, finding.lead_test.kind):
            return False
        if candidate.lead_test.kind == AUC_TEST:
            return bool(self.classify_relation(candidate.lead_test, finding.lead_test))
        fraction = self._containment[candidate.lead_test.population_index, finding.lead_test.population_index]
        return fraction >= MIN_OVERLAP_FRACTION and any(
            self.classify_relation(test, finding.lead_test) == "same" for test in candidate.tests
        )

    def _group_by_lineage(self, tests: Sequence[HypothesisTest]) -> list[Finding]:
        """Group `tests` of equal kind, marker and direction, from the smallest population to the largest."""
        findings: list[Finding] = []
        for test in sorted(tests, key=lambda test: self._sizes[test.population_index]):
            related = [finding for finding in findings if self.classify_relation(test, finding.lead_test)]
            if related and not self._should_lead(test, [finding.lead_test for finding in related]):
                min(related, key=attrgetter("weighted_p_value")).nested_tests.append(test)
                continue
            merged = Finding(test)
            for finding in related:
                findings.remove(finding)
                merged.nested_tests += finding.tests
            findings.append(merged)
        return findings

    def _should_lead(self, test: HypothesisTest, subset_tests: Sequence[HypothesisTest]) -> bool:
        """Return whether `test` replaces `subset_tests` as the lead, because its other cells change too."""
        for other in subset_tests:
            if self.classify_relation(test, other) == "same":
                return (not test.is_named, test.weighted_p_value) < (
                    not other.is_named,
                    other.weighted_p_value,
                )
        if test.kind == AUC_TEST:
            return test.weighted_p_value < min(other.weighted_p_value for other in subset_tests)
        subset_indices = [other.population_index for other in subset_tests]
        fractions = self._containment[test.population_index, subset_indices]
        if fractions.sum() >= MIN_CONTAINED_FRACTION:
            return True
        subset_contribution = fractions @ [other.effect for other in subset_tests]
        remainder_effect = (test.effect - subset_contribution) / (1 - fractions.sum())
        return bool(remainder_effect / test.effect >= 0.5)
