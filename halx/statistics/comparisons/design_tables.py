"""The rows of design.tsv and design_samples.tsv: each comparison's samples, terms and tests."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from halx.cohort.sample_sheet import SheetRow
from halx.statistics.comparisons.registry import get_comparison_kind
from halx.statistics.design.matrix import Design

RELATIVE_ABUNDANCE_RESPONSE = "the log share relative to the typical population's"
LOG_ODDS_RESPONSE = "the log odds against all other cells"
STATE_RESPONSE = "the mean of each marker"


class DesignRow(TypedDict):
    """A row of design.tsv."""

    comparison: str
    stratum: str
    kind: str
    design: str
    column: str
    case: str
    control: str
    cases: int | None
    controls: int | None
    subjects: int
    samples: int
    subject_column: str
    adjusted_for: str
    blocks: str
    left_out: str
    abundance_effect: str
    state_effect: str
    abundance_test: str
    state_test: str
    covariate_forms: str
    from_visit: str
    to_visit: str


def describe_design(design: Design, sheet: Sequence[SheetRow], relative: bool) -> DesignRow:
    """Return the row of design.tsv for `design`, whose row indices refer to `sheet`.

    `relative` is whether abundance was tested against the typical population, which needs enough populations.
    """
    labels = get_comparison_kind(design.kind.name).labels
    has_cases = design.kind.has_cases
    has_case_level = has_cases and bool(design.levels)
    abundance_response = RELATIVE_ABUNDANCE_RESPONSE if relative else LOG_ODDS_RESPONSE
    from_visit, to_visit = design.visit_levels or ("", "")
    return DesignRow(
        comparison=design.name,
        stratum=design.stratum,
        kind=design.kind.name,
        design=design.pairing,
        column=design.column,
        case=design.levels[-1] if has_case_level else "",
        control=design.levels[0] if has_case_level else "",
        cases=design.count_subjects(is_case=True) if has_cases else None,
        controls=design.count_subjects(is_case=False) if has_cases else None,
        subjects=len(set(design.subject_codes)),
        samples=len(design.sample_rows),
        subject_column=design.replicates.subject_column,
        adjusted_for=", ".join(design.covariates),
        blocks=", ".join(design.replicates.block_columns),
        left_out=", ".join(sheet[row]["sample"] for row in design.excluded_rows),
        abundance_effect=labels.abundance_effect.format(column=design.column),
        state_effect=labels.state_effect.format(column=design.column),
        abundance_test=_describe_test(design, abundance_response, "populations"),
        state_test=_describe_test(design, STATE_RESPONSE, "populations and markers"),
        covariate_forms=", ".join(f"{name} as {form}" for name, form in design.covariate_forms.items()),
        from_visit=from_visit,
        to_visit=to_visit,
    )


def _describe_test(design: Design, response: str, hypotheses: str) -> str:
    """Return how `design` tests `response` in all its `hypotheses`; "" if it has too few subjects."""
    if design.describe_unmet_minimum():
        return ""
    labels = get_comparison_kind(design.kind.name).labels
    method = (labels.test_method + labels.test_details).format(column=design.column, hypotheses=hypotheses)
    return f"{response}, by {method}"


def build_design_samples_table(design: Design, sheet: Sequence[SheetRow]) -> pd.DataFrame:
    """Return the rows of design_samples.tsv for `design`, whose row indices refer to `sheet`."""
    return pd.DataFrame(
        {
            "comparison": design.name,
            "stratum": design.stratum,
            "sample": [sheet[row]["sample"] for row in design.sample_rows],
            "subject": design.replicates.subject_names,
            "group": design.group,
            "value": np.nan if design.levels else design.term,
            "event": np.array(design.is_case, int) if design.kind.is_censored else np.nan,
            "visit": design.visit,
            "batch": design.batch_names,
        }
    )
