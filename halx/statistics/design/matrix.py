"""A comparison as a design matrix: its tested column, its nuisance columns and its units. Needs no NumPy."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from halx.statistics.design.replicates import Replicates, factorise_values

if TYPE_CHECKING:
    from halx.numerics.arrays import BoolArray, Int64Array

WHOLE_COHORT_STRATUM = "all"
MIN_SUBJECTS = 3
FDR_THRESHOLD = 0.05
COLLINEARITY_TOLERANCE = 1e-8


class EffectModel(StrEnum):
    """The model that tests a design."""

    LINEAR = "linear"  # each population's measurements are regressed on the term
    COX = "cox"  # the hazard is regressed on each population's measurements
    PAIRWISE = "pairwise"  # the tests of `Design.pairwise_designs` are combined by Simes's rule


class SubjectCounts(NamedTuple):
    """The numbers of subjects that inform each test, of shape (tests,): all of them, cases and controls."""

    subjects: Int64Array
    cases: Int64Array
    controls: Int64Array


@dataclass(frozen=True)  # instances of one kind are equal, so that designs can be compared
class ComparisonModel(ABC):
    """The part of a comparison kind that the statistics use. `comparisons.kind.ComparisonKind` is the whole."""

    name: ClassVar[str]  # the `kind` column of design.tsv
    effect_model: ClassVar[EffectModel] = EffectModel.LINEAR
    has_cases: ClassVar[bool] = False  # `Design.is_case` divides the subjects in two
    is_censored: ClassVar[bool] = False  # the term is a follow-up time, and `Design.is_case` marks the events
    is_rank_transformed: ClassVar[bool] = False  # the linear model uses the term's rank scores
    has_ratio_effect: ClassVar[bool] = False  # the abundance effect is the log2 ratio of two groups
    has_auc: ClassVar[bool] = False  # cells have an AUC, and a prediction has a ROC curve
    prediction_metric: ClassVar[str] = ""  # the score's name in prediction_scores.tsv; "" for no prediction

    @abstractmethod
    def describe_unmet_minimum(self, design: Design) -> str:
        """Return the minimum that `design` does not meet, to follow "needs at least"; "" if it can be tested."""

    def has_enough_subjects(self, counts: SubjectCounts, unit_counts: Int64Array) -> BoolArray:
        """Return whether each test can be run on its subject `counts` and `unit_counts`, of shape (tests,)."""
        return (counts.subjects >= MIN_SUBJECTS) & (unit_counts >= 2 * MIN_SUBJECTS)

    def build_main_effect_columns(self, design: Design) -> list[list[float]]:
        """Return the columns that `design` needs besides its intercept, term and covariates."""
        return []


@dataclass(frozen=True)
class Design:
    """One comparison in one stratum. Each list, up to `batch_names`, has an entry for each of its samples."""

    name: str
    config_index: int  # index in the config's list; the comparisons of one entry share an error rate
    kind: ComparisonModel
    column: str
    levels: tuple[str, ...]  # the control first
    stratum: str
    sample_rows: list[int]  # row indices in the sample sheet
    term: list[float]  # the tested column, such as a case indicator, a number or a follow-up time
    group: list[str]
    visit: list[str]
    is_case: list[bool]  # in the last level or, if the kind is censored, with an event
    replicates: Replicates
    batch_names: list[str]
    # By covariate: one column per spline segment of a number, or per level of a category.
    covariates: dict[str, list[list[float]]]
    excluded_rows: list[int]  # the sheet's rows that no comparison of this config entry uses
    predict: bool = False
    pairwise_designs: list[Design] = field(default_factory=list)
    covariate_forms: dict[str, str] = field(default_factory=dict)  # how each numeric covariate is modelled
    visit_levels: tuple[str, ...] = ()  # the earlier and the later visit, if the kind has visits

    @property
    def subject_codes(self) -> list[int]:
        """The integer code of each sample's subject."""
        return self.replicates.subject_codes

    @cached_property
    def batch_codes(self) -> list[int]:
        """The integer code of each sample's combination of batch columns."""
        return factorise_values(self.batch_names)

    @cached_property
    def unit_codes(self) -> list[int]:
        """The integer code of each sample's unit: a subject's samples with equal term, group and visit."""
        return factorise_values(zip(self.subject_codes, self.term, self.group, self.visit, strict=True))

    @cached_property
    def pairing(self) -> Literal["unpaired", "paired", "partly paired"]:
        """Whether no subject, every subject or only some subjects have several units."""
        subject_units = set(zip(self.subject_codes, self.unit_codes, strict=True))
        unit_counts = Counter(subject for subject, _ in subject_units)
        is_repeated = [count > 1 for count in unit_counts.values()]
        if not any(is_repeated):
            return "unpaired"
        return "paired" if all(is_repeated) else "partly paired"

    @property
    def is_paired(self) -> bool:
        """Whether every subject has several units."""
        return self.pairing == "paired"

    def count_subjects(self, is_case: bool) -> int:
        """Return the number of subjects that have a sample whose case status equals `is_case`."""
        statuses = set(zip(self.subject_codes, self.is_case, strict=True))
        return sum(status == is_case for _, status in statuses)

    def describe_unmet_minimum(self) -> str:
        """Return the minimum of subjects or events that the design does not meet; "" if it can be tested."""
        return self.kind.describe_unmet_minimum(self)

    def build_nuisance_columns(self, covariate_names: Sequence[str] | None = None) -> list[list[float]]:
        """Return the intercept, the kind's main effects and the columns of `covariate_names` (default: all)."""
        columns = [[1.0] * len(self.sample_rows), *self.kind.build_main_effect_columns(self)]
        for name in self.covariates if covariate_names is None else covariate_names:
            columns += self.covariates[name]
        return columns

    def find_confounder(self) -> str:
        """Return the quoted names of the covariates with which the term is collinear; "" if there are none."""
        term = self._centre_column(self.term)
        single_covariates = [[name] for name in self.covariates]
        for names in (*single_covariates, list(self.covariates)):
            columns = [self._centre_column(column) for column in self.build_nuisance_columns(names)]
            residual = _project_out(term, _build_orthonormal_basis(columns))
            if math.hypot(*residual) <= COLLINEARITY_TOLERANCE * math.hypot(*term):
                return " together with ".join(f'"{name}"' for name in names)
        return ""

    def _centre_column(self, column: Sequence[float]) -> list[float]:
        """Return the unit means of `column`, centred within subjects if the design is paired, else overall."""
        centring_codes = self.subject_codes if self.is_paired else [0] * len(self.sample_rows)
        unit_means = _compute_group_means(column, self.unit_codes)
        centres = _compute_group_means(unit_means, centring_codes)
        return [mean - centre for mean, centre in zip(unit_means, centres, strict=True)]


def build_indicator_columns(values: Sequence[str]) -> list[list[float]]:
    """Return a 0/1 column for each distinct level of `values`, in sorted order."""
    return [[float(value == level) for value in values] for level in sorted(set(values))]


def _compute_group_means(values: Sequence[float], group_codes: Sequence[int]) -> list[float]:
    """Return, for each of `values`, the mean of all values with the same entry in `group_codes`."""
    sizes = Counter(group_codes)
    sums = dict.fromkeys(group_codes, 0.0)
    for code, value in zip(group_codes, values, strict=True):
        sums[code] += value
    return [sums[code] / sizes[code] for code in group_codes]


def _build_orthonormal_basis(columns: Sequence[list[float]]) -> list[list[float]]:
    """Return an orthonormal basis of the span of `columns`, by Gram–Schmidt."""
    basis: list[list[float]] = []
    for column in columns:
        residual = _project_out(column, basis)
        norm = math.hypot(*residual)
        if norm > COLLINEARITY_TOLERANCE:
            basis.append([value / norm for value in residual])
    return basis


def _project_out(vector: list[float], basis: Sequence[Sequence[float]]) -> list[float]:
    """Return the component of `vector` that is orthogonal to the orthonormal `basis`."""
    for direction in basis:
        coefficient = sum(value * weight for value, weight in zip(vector, direction, strict=True))
        vector = [value - coefficient * weight for value, weight in zip(vector, direction, strict=True)]
    return vector
