"""A partition of a cohort's samples by the levels of one column of the sample sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from halx.numerics.arrays import IndexArray, StringArray
from halx.plotting.colours import (
    BATCH_COLOURS,
    GROUP_COLOURS,
    MISSING_LEVEL,
    assign_group_colours,
    sort_levels,
)
from halx.plotting.data.grouping import Grouping

type SheetRows = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class SampleGroups:
    """A column of the sample sheet. In a comparison, level 0 is the control and level 1 the case."""

    column: str
    levels: list[str]
    codes: IndexArray  # each sample's index in `levels`
    colours: list[str]  # of each level

    @classmethod
    def from_column(
        cls,
        sheet: SheetRows,
        column: str,
        leading_levels: Sequence[str] = (),
        palette: Sequence[str] = BATCH_COLOURS,
    ) -> Self:
        """Partition `sheet` by `column`, with `leading_levels` first. Without that column, there is one level."""
        sample_levels = [row.get(column, "all samples") or MISSING_LEVEL for row in sheet]
        levels = sort_levels(sample_levels, leading_levels)
        code_by_level = {level: code for code, level in enumerate(levels)}
        codes = np.array([code_by_level[level] for level in sample_levels])
        return cls(column, levels, codes, list(assign_group_colours(levels, palette).values()))

    @classmethod
    def from_grouping(cls, sheet: SheetRows, grouping: Grouping) -> Self:
        """Partition `sheet` by the column of `grouping`, in the colours of a comparison."""
        return cls.from_column(sheet, grouping.column, grouping.leading_levels, GROUP_COLOURS)

    def get_sample_levels(self) -> StringArray:
        """Return each sample's level, in the order of the sheet."""
        return np.array(self.levels)[self.codes]
