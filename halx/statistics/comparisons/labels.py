"""The wording and the plot with which design.tsv, the report and the figures present a comparison kind."""

from dataclasses import dataclass
from enum import StrEnum

QUARTILE_CONTRAST = "at the 75th than at the 25th percentile"


class EvidencePlot(StrEnum):
    """The plot of the samples behind a test."""

    BOX = "box"  # a box for each group and visit
    SCATTER = "scatter"  # each sample against the term
    KAPLAN_MEIER = "kaplan_meier"  # curves above and below the median; the report adds the scatter plot


@dataclass(frozen=True, kw_only=True)
class ComparisonLabels:
    """A kind's wording, as templates with `{field}` placeholders.

    Every template may use `{column}`. Those from `methods_sentence` on, which only the report prints, may also use
    `{case}` and `{control}` and, except `pregate_claim`, `{earlier_visit}` and `{later_visit}`. The claim of a kind
    of test also has:

    - `{marker}` and `{auc}`;
    - `{difference}`, the absolute effect, and `{ratio}`, 2 to that power, as in "1.5 times";
    - `{direction}`, which is "higher" or "lower", and `{higher_level}` and `{lower_level}`.
    """

    # The effects' units.
    abundance_effect: str
    state_effect: str
    # `{hypotheses}` is "populations" or "populations and markers".
    test_method: str = (
        "weighted least squares with sandwich variances, moderated across {hypotheses} by empirical Bayes"
    )
    test_details: str = ""  # appended to `test_method`, with its own leading punctuation
    outcome_axis: str = "{column}"  # the title of the term's axis

    methods_sentence: str  # the subject counts follow it in parentheses
    # Each claim follows a population's name.
    abundance_claim: str
    state_claim: str
    auc_claim: str = ""
    ratio_name: str = "Ratio"  # precedes 2 to the power of the effect
    mean_name: str = "Mean"  # precedes the means of cases and controls
    typical_effect_claim: str = ""  # `{ratio}` is the typical population's; "" omits the sentence
    # Follows "The pre-gate removes". `{case_percent}` and `{control_percent}` are numbers.
    pregate_claim: str = "a share of the events that itself depends on {column}"
