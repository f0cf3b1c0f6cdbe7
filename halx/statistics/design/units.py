"""A design as arrays with a row for each unit: a subject's samples that have equal term, group and visit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float64Array, Int64Array
from halx.statistics.design.matrix import Design, SubjectCounts


@dataclass(frozen=True)
class ExperimentalUnits:
    """The units of `design`, sorted by `independent_codes` and then by subject, so that each is contiguous."""

    design: Design
    sample_rows: Int64Array  # (samples,): row indices in the sample sheet, sorted by unit
    unit_codes: Int64Array  # (samples,): the unit of each of `sample_rows`
    first_sample_indices: Int64Array  # (units,): the index of each unit's first sample in the design's lists

    @classmethod
    def from_design(cls, design: Design, present: BoolArray | None = None) -> Self:
        """Return the units of `design`, from only the samples where `present`, of shape (sheet rows,), is true."""
        order = np.lexsort((design.unit_codes, design.subject_codes, design.replicates.independent_codes))
        if present is not None:
            order = order[present[design.sample_rows][order]]
        is_first = _mark_run_starts(np.array(design.unit_codes)[order])
        return cls(design, np.array(design.sample_rows)[order], is_first.cumsum() - 1, order[is_first])

    def _encode_sorted(self, sample_codes: list[int]) -> Int64Array:
        """Return `sample_codes` by unit, renumbered from 0 in sorted order."""
        return np.unique(np.array(sample_codes)[self.first_sample_indices], return_inverse=True)[1]

    def _encode_runs(self, sample_codes: list[int]) -> Int64Array:
        """Return `sample_codes` by unit, renumbered from 0 by runs of equal values."""
        return _mark_run_starts(np.array(sample_codes)[self.first_sample_indices]).cumsum() - 1

    @cached_property
    def subject_codes(self) -> Int64Array:
        """Each unit's subject, as non-decreasing codes of shape (units,)."""
        return self._encode_runs(self.design.subject_codes)

    @cached_property
    def independent_codes(self) -> Int64Array:
        """Each unit's independent subject or block, as non-decreasing codes of shape (units,)."""
        return self._encode_runs(self.design.replicates.independent_codes)

    @cached_property
    def batch_codes(self) -> Int64Array:
        """Each unit's batch, as codes of shape (units,)."""
        return self._encode_sorted(self.design.batch_codes)

    @cached_property
    def correlation_codes(self) -> Int64Array:
        """Codes of the units whose errors correlate most: subjects if any has several units, else blocks."""
        return self.independent_codes if self.design.pairing == "unpaired" else self.subject_codes

    @cached_property
    def is_case(self) -> BoolArray:
        """`Design.is_case`, of shape (units,)."""
        return np.array(self.design.is_case)[self.first_sample_indices]

    @cached_property
    def term(self) -> Float64Array:
        """`Design.term`, of shape (units,)."""
        return np.array(self.design.term)[self.first_sample_indices]

    @cached_property
    def group_visit_codes(self) -> Int64Array:
        """Each unit's combination of case status and visit, as codes of shape (units,)."""
        visit_codes = np.unique(self.design.visit, return_inverse=True)[1]
        return self._encode_sorted(list(2 * visit_codes + self.design.is_case))

    @cached_property
    def outcome(self) -> Float64Array:
        """The term or, if it is censored, the martingale residual: the event minus the cumulative hazard."""
        if not self.design.kind.is_censored:
            return self.term
        is_followed = self.term >= self.term[self.is_case, None]
        is_same_batch = self.batch_codes == self.batch_codes[self.is_case, None]
        is_at_risk = is_followed & is_same_batch  # (events, units)
        return self.is_case - (is_at_risk / is_at_risk.sum(axis=1, keepdims=True)).sum(axis=0)

    @cached_property
    def nuisance_matrix(self) -> Float64Array:
        """The design's nuisance columns, of shape (units, columns)."""
        columns = self.design.build_nuisance_columns()
        sheet_matrix = np.zeros((max(self.design.sample_rows) + 1, len(columns)))
        sheet_matrix[self.design.sample_rows] = np.transpose(columns)
        return self.average_samples(sheet_matrix)

    def average_samples(self, sheet_values: NDArray, present: BoolArray | None = None) -> Float64Array:
        """Return each unit's mean of `sheet_values`: shape (sheet rows, ...) becomes (units, ...).

        `present` masks the leading axes of `sheet_values`. A unit without a present sample gets 0.
        """
        values = sheet_values[self.sample_rows]
        mask = np.ones(len(values), bool) if present is None else present[self.sample_rows]
        mask = mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
        sums = sum_runs(np.where(mask, values, 0).astype(float), self.unit_codes, axis=0)
        sample_counts = sum_runs(mask.astype(float), self.unit_codes, axis=0)
        return sums / np.maximum(sample_counts, 1)

    def compute_effective_cell_counts(
        self, cell_counts: NDArray[np.integer], present: BoolArray
    ) -> Float64Array:
        """Return the cell count of one sample that would be as precise as each unit's mean over its samples.

        `cell_counts` and its mask `present` have shape (sheet rows, populations); the result (units, populations).
        """
        sample_counts = sum_runs(present[self.sample_rows].astype(float), self.unit_codes, axis=0)
        mean_reciprocals = self.average_samples(1 / np.maximum(cell_counts, 1), present)
        return sample_counts / np.maximum(mean_reciprocals, 1e-300)

    def count_informative_subjects(self, is_measured: BoolArray) -> SubjectCounts:
        """Count the subjects that inform each test, from the mask `is_measured` of shape (tests, units).

        In a paired design a subject needs two measured units. In any other, the term must vary in its batch.
        """
        if self.design.is_paired:
            has_pair = sum_runs(is_measured.astype(int), self.subject_codes) > 1
            is_informative = is_measured & has_pair[:, self.subject_codes]
        else:
            batch_indicators = np.eye(self.batch_codes.max() + 1, dtype=bool)[self.batch_codes]
            is_in_batch = is_measured[..., None] & batch_indicators
            min_terms = np.where(is_in_batch, self.term[:, None], np.inf).min(axis=1)
            max_terms = np.where(is_in_batch, self.term[:, None], -np.inf).max(axis=1)
            is_informative = is_measured & (min_terms < max_terms)[:, self.batch_codes]

        def count_subjects(mask: BoolArray) -> Int64Array:
            """Return, for each row of `mask`, the number of subjects with at least one true element."""
            return (sum_runs(mask, self.subject_codes) > 0).sum(axis=1)

        return SubjectCounts(
            subjects=count_subjects(is_informative),
            cases=count_subjects(is_informative & self.is_case),
            controls=count_subjects(is_informative & ~self.is_case),
        )

    def is_testable(self, is_measured: BoolArray) -> BoolArray:
        """Return whether each test has enough subjects, from the mask `is_measured` of shape (tests, units)."""
        counts = self.count_informative_subjects(is_measured)
        return self.design.kind.has_enough_subjects(counts, is_measured.sum(axis=1))

    def sample_permutations(self, count: int, rng: np.random.Generator) -> Int64Array:
        """Return `count` permutations, of shape (count, units): the unit whose outcome each unit receives.

        Outcomes are permuted within a subject or block. One whose outcome is constant is instead exchanged
        whole with another of its batch.
        """
        block_codes = self.independent_codes
        is_first = _mark_run_starts(block_codes)
        first_units = np.flatnonzero(is_first)[block_codes]
        differs_from_first = (self.outcome != self.outcome[first_units]).astype(int)
        is_constant = (sum_runs(differs_from_first, block_codes, axis=0) == 0)[block_codes]
        # An exchangeable set is the units of a varying block, or the first units of a batch's constant blocks.
        permuted_units = np.flatnonzero(~is_constant | is_first)
        set_codes = np.where(is_constant, -1 - self.batch_codes, self.correlation_codes)[permuted_units]
        permuted_units = permuted_units[np.argsort(set_codes, kind="stable")]
        sort_keys = np.sort(set_codes) + rng.random((count, len(set_codes)))
        permutations = np.zeros((count, len(block_codes)), np.int64)
        permutations[:, permuted_units] = permuted_units[np.argsort(sort_keys, axis=1)]
        return permutations[:, np.where(is_constant, first_units, np.arange(len(block_codes)))]


def sum_runs(values: NDArray, run_codes: Int64Array, axis: int = 1) -> NDArray:
    """Sum `values` along `axis` over each run of equal, non-negative `run_codes`."""
    starts = np.flatnonzero(_mark_run_starts(run_codes))
    return values if len(starts) == len(run_codes) else np.add.reduceat(values, starts, axis=axis)


def _mark_run_starts(codes: Int64Array) -> BoolArray:
    """Return a mask of the non-negative `codes` that differ from their predecessor."""
    return np.diff(codes, prepend=-1) != 0
