"""One entry of the config's `comparison`, resolved against the sample sheet. Needs no NumPy."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from halx.cohort.config_types import ComparisonConfig
from halx.errors import HalxError
from halx.statistics.design.matrix import MIN_SUBJECTS
from halx.statistics.design.sheet_columns import SheetView

MAX_LEVELS = 12


@dataclass(frozen=True)
class ConfigEntry:
    """The entry `config`, at `index` in the config's list, and the whole sample `sheet`.

    Each property validates its keys on first access and raises HalxError, so a kind validates only what it reads.
    """

    index: int
    config: ComparisonConfig
    sheet: SheetView

    @cached_property
    def column(self) -> str:
        """The sheet's column that the key `column` names."""
        return self.sheet.find_column(self.config.get("column", "group"), "column")

    @cached_property
    def non_missing_sheet(self) -> SheetView:
        """The rows that have a value in `column`."""
        return self.sheet.filter_rows(self.sheet.find_non_missing(self.column))

    @cached_property
    def control(self) -> str:
        """The level that the key `control` names, as the sheet spells it; "" without that key."""
        name = self.config.get("control")
        return self.sheet.find_level(self.column, name, "control") if name else ""

    @cached_property
    def case(self) -> str:
        """The level that the key `case` names, as the sheet spells it; "" without that key."""
        name = self.config.get("case")
        return self.sheet.find_level(self.column, name, "case") if name else ""

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The compared levels: `control` if there is one, then `case` or else every level with enough samples."""
        if self.control and self.control == self.case:
            raise HalxError(
                f'comparison: case and control are both "{self.case}". Name two levels of "{self.column}".'
            )
        if self.case:
            self.require_control()
        sheet = self.sheet if self.case else self.non_missing_sheet
        sample_counts = Counter(sheet.get_levels(self.column))
        rare_levels = [level for level, count in sample_counts.items() if count < MIN_SUBJECTS]
        case_levels = [self.case] if self.case else sorted(set(sample_counts) - {self.control, *rare_levels})
        levels = [self.control, *case_levels] if self.control else case_levels
        self.sheet.validate_level_spelling(self.column, levels, rare_levels)
        min_level_count = 2 if self.control else 3
        if not min_level_count <= len(levels) <= MAX_LEVELS:
            raise HalxError(
                f'comparison: "{self.column}" has {len(levels)} levels with {MIN_SUBJECTS} samples or more. '
                f"Name `case` and `control` for two, or `control` alone for three to {MAX_LEVELS}."
            )
        return tuple(levels)

    def require_control(self) -> None:
        """Raise HalxError unless the entry has a `control`."""
        if not self.control:
            raise HalxError(
                f'comparison: `control` is missing. Name the level of "{self.column}" to measure against.'
            )
