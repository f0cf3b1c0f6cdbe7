"""The association with the time to an event."""

from collections import Counter
from typing import TYPE_CHECKING, override

from halx.cohort.config_types import ComparisonConfig
from halx.errors import HalxError, raise_if_problems
from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.kind import Comparison, ComparisonKind, SampleOutcomes
from halx.statistics.comparisons.labels import QUARTILE_CONTRAST, ComparisonLabels, EvidencePlot
from halx.statistics.design.matrix import MIN_SUBJECTS, Design, EffectModel, SubjectCounts
from halx.statistics.design.replicates import Replicates

if TYPE_CHECKING:
    from halx.numerics.arrays import BoolArray, Int64Array

MIN_EVENTS = 2 * MIN_SUBJECTS
HAZARD_RATIO_UNIT = "log2 hazard ratio, 75th v 25th percentile"


class Survival(ComparisonKind):
    """Right-censored follow-up. The term is the column `time`, and the cases are the samples with an `event`."""

    name = "survival"
    effect_model = EffectModel.COX
    has_cases = True
    is_censored = True
    prediction_metric = "concordance"
    evidence_plot = EvidencePlot.KAPLAN_MEIER
    labels = ComparisonLabels(
        abundance_effect=HAZARD_RATIO_UNIT,
        state_effect=HAZARD_RATIO_UNIT,
        test_method=(
            "a Cox model of its winsorised ranks with Efron's ties, "
            "by the larger of Wald's and the likelihood ratio's p-values"
        ),
        test_details="; Wald's variance was multiplied by 1 + covariate terms / events",
        methods_sentence="Populations were related to the time to an event, given as {column}",
        abundance_claim="the hazard is {ratio} {direction} " + QUARTILE_CONTRAST + " of its abundance",
        state_claim="the hazard is {ratio} {direction} " + QUARTILE_CONTRAST + " of {marker}",
        ratio_name="Hazard ratio",
    )

    @override
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` has the key `time` or `event`."""
        return "time" in entry.config or "event" in entry.config

    @override
    def get_column_names(self, config: ComparisonConfig) -> list[str]:
        """Return the columns of times and of events, where `config` names them."""
        return [name for name in (config.get("time"), config.get("event")) if name]

    @override
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return one comparison, of the samples that have a time or an event."""
        keys = set(entry.config)
        if not keys >= {"time", "event"} or keys & {"case", "control", "change"}:
            raise HalxError(
                "comparison: survival needs both `time` and `event`, and no `case`, `control` or `change`."
            )
        time_column = entry.sheet.find_column(entry.config["time"], "time")
        event_column = entry.sheet.find_column(entry.config["event"], "event")
        has_time = entry.sheet.find_non_missing(time_column)
        has_event = entry.sheet.find_non_missing(event_column)
        sheet = entry.sheet.filter_rows([any(flags) for flags in zip(has_time, has_event, strict=True)])
        times = sheet.parse_numbers(time_column)
        if not times or min(times) < 0:
            raise HalxError(
                f'{sheet.name}: "{time_column}" must be the length of follow-up, as a number from 0 up.'
            )
        return [
            Comparison(f"survival: {time_column}", self, time_column, sheet, secondary_column=event_column)
        ]

    @override
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return each sample's follow-up time as the term, and its event indicator as `is_case`."""
        times = comparison.sheet.parse_numbers(comparison.column) or []
        events = comparison.sheet.parse_events(comparison.secondary_column)
        return SampleOutcomes.from_term(times)._replace(is_case=events)

    @override
    def validate_replicates(
        self, comparison: Comparison, outcomes: SampleOutcomes, replicates: Replicates
    ) -> None:
        """Raise HalxError if the samples of one subject differ in their time or event."""
        subject_outcomes = set(zip(replicates.subject_names, outcomes.term, outcomes.is_case, strict=True))
        outcome_counts = Counter(subject for subject, _, _ in subject_outcomes)
        raise_if_problems(
            f'{comparison.sheet.name}: subject {subject} has more than one "{comparison.column}" or '
            f'"{comparison.secondary_column}". Give its samples one outcome, or put the visit in `within`.'
            for subject, count in sorted(outcome_counts.items())
            if count > 1
        )

    @override
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return the minimum of events if `design` has fewer, and otherwise ""."""
        event_count = design.count_subjects(is_case=True)
        return f"{MIN_EVENTS} events (found {event_count})" if event_count < MIN_EVENTS else ""

    @override
    def has_enough_subjects(self, counts: SubjectCounts, unit_counts: Int64Array) -> BoolArray:
        """Return whether each test's `counts` have MIN_EVENTS subjects with an event."""
        return counts.cases >= MIN_EVENTS
