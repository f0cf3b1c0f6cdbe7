"""The comparison of two groups' changes between two visits."""

from collections import Counter
from dataclasses import replace
from typing import override

from halx.cohort.config_types import ComparisonConfig
from halx.errors import HalxError
from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.groups import TwoGroups, describe_unmet_group_minimum
from halx.statistics.comparisons.kind import Comparison, SampleOutcomes
from halx.statistics.comparisons.labels import ComparisonLabels
from halx.statistics.design.matrix import MIN_SUBJECTS, Design, build_indicator_columns

VISIT_INTERVAL = "from {earlier_visit} to {later_visit}"


class Change(TwoGroups):
    """The interaction of group and visit. The term is 1 for cases at the later visit, and otherwise 0."""

    name = "change"
    match_order = 1  # after Survival, which rejects `change`
    has_visits = True
    has_auc = False
    prediction_metric = ""
    labels = ComparisonLabels(
        abundance_effect="difference in log2 fold change",
        state_effect="difference in change",
        methods_sentence=(
            "In {column}, the change " + VISIT_INTERVAL + " in {case} was compared with that in {control}"
        ),
        abundance_claim=(
            "its fold change " + VISIT_INTERVAL + " is {ratio} {direction} in {case} than in {control}"
        ),
        state_claim=(
            "the change in {marker} "
            + VISIT_INTERVAL
            + " is {difference} {direction} in {case} than in {control}"
        ),
        mean_name="Mean at {later_visit}",
    )

    @override
    def matches_entry(self, entry: ConfigEntry) -> bool:
        """Return whether `entry` has the key `change`."""
        return "change" in entry.config

    @override
    def get_column_names(self, config: ComparisonConfig) -> list[str]:
        """Return the column of visits, if `config` names one."""
        return [config["change"]["column"]] if "change" in config else []

    @override
    def build_comparisons(self, entry: ConfigEntry) -> list[Comparison]:
        """Return a comparison with the control's change for each other level of `entry`."""
        entry.require_control()
        comparisons = [_select_visits(pair, entry.config) for pair in super().build_comparisons(entry)]
        if entry.config.get("predict"):
            raise HalxError(
                "comparison: `predict` needs groups, a number or survival, and cannot go with `change`."
            )
        return comparisons

    @override
    def build_outcomes(self, comparison: Comparison) -> SampleOutcomes:
        """Return each sample's group and visit, with their interaction as the term."""
        outcomes = SampleOutcomes.from_levels(comparison)
        visits = comparison.sheet.get_column(comparison.secondary_column)
        _, later_visit = comparison.secondary_levels
        term = [
            float(is_case and visit == later_visit)
            for is_case, visit in zip(outcomes.is_case, visits, strict=True)
        ]
        return outcomes._replace(term=term, visit=visits)

    @override
    def build_main_effect_columns(self, design: Design) -> list[list[float]]:
        """Return an indicator column of the group and one of the visit."""
        return [build_indicator_columns(design.group)[0], build_indicator_columns(design.visit)[0]]

    @override
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return the minimum of subjects or blocks that a group does not meet at either visit, or ""."""
        return describe_unmet_group_minimum(design, visit_count=2)


def _select_visits(comparison: Comparison, config: ComparisonConfig) -> Comparison:
    """Return `comparison` restricted to the two visits that `config` names under `change`."""
    sheet = comparison.sheet
    visit_column = sheet.find_column(config["change"]["column"], "change.column")
    earlier_visit = sheet.find_level(visit_column, config["change"]["from"], "change.from")
    later_visit = sheet.find_level(visit_column, config["change"]["to"], "change.to")
    if earlier_visit == later_visit:
        raise HalxError(
            f'comparison.change: `from` and `to` are both "{later_visit}". Name two levels of "{visit_column}".'
        )
    compared_visits = (earlier_visit, later_visit)
    visits = sheet.get_column(visit_column)
    rare_visits = [visit for visit, count in Counter(visits).items() if count < MIN_SUBJECTS]
    sheet.validate_level_spelling(visit_column, compared_visits, rare_visits)
    return replace(
        comparison,
        name=f"{comparison.name}, {earlier_visit} to {later_visit}",
        sheet=sheet.filter_rows([visit in compared_visits for visit in visits]),
        secondary_column=visit_column,
        secondary_levels=compared_visits,
    )
