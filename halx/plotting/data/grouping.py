"""What the samples' figures take from the comparisons: so little that most edits of those redraw none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from unicodedata import normalize

from halx.io.user_tables import normalise_column_name
from halx.statistics.comparisons.planning import ComparisonConfigs, list_comparisons


class Grouping(NamedTuple):
    """The sheet's `column` that colours the samples, the levels to list first, and the column that makes panels."""

    column: str = "group"
    leading_levels: tuple[str, ...] = ()
    stratum_column: str = ""

    def select_sheet_columns(self, rows: Sequence[Mapping[str, str]]) -> tuple[dict[str, str], ...]:
        """Return the sheet's `rows` with only the columns that the figures use."""
        used_columns = {"sample", "batch", self.column, self.stratum_column}
        return tuple({column: text for column, text in row.items() if column in used_columns} for row in rows)


def build_grouping(comparisons: ComparisonConfigs) -> Grouping:
    """Return the grouping of the first of the config's `comparisons` that names a control or a case."""
    for entry in list_comparisons(comparisons):
        leading_levels = tuple(normalize("NFC", entry[key]) for key in ("control", "case") if key in entry)
        if leading_levels:
            return Grouping(
                column=normalise_column_name(entry.get("column", "group")),
                leading_levels=leading_levels,
                stratum_column=normalise_column_name(entry.get("within", "")),
            )
    return Grouping()
