"""Parse and validate the sample sheet's columns as levels, numbers or events. Needs no NumPy."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Self
from unicodedata import normalize

from halx.cohort.sample_sheet import SheetRow
from halx.errors import HalxError, format_suggestions, raise_if_problems
from halx.io.text import THOUSANDS_REGEX, describe_missing_value
from halx.io.user_tables import normalise_column_name

EVENT_WORDS = (
    "1",
    "yes",
    "y",
    "true",
    "event",
    "dead",
    "died",
    "deceased",
    "relapse",
    "relapsed",
    "progressed",
)
CENSORED_WORDS = ("0", "no", "n", "false", "censored", "alive", "living", "remission")
MAX_LEVELS_IN_MESSAGE = 12
# The lengths from which two names that differ in one character, or in two, are taken for a misspelling.
MIN_LENGTH_FOR_ONE_EDIT = 4
MIN_LENGTH_FOR_TWO_EDITS = 8


@dataclass(frozen=True)
class SheetView:
    """A subset of the sample sheet `name`. `rows` are keyed by their index in the whole sheet.

    Each row has its sample's name under "sample". The methods raise HalxError for an invalid value.
    """

    name: str
    rows: dict[int, SheetRow]

    @property
    def header(self) -> list[str]:
        """The names of the columns; empty if there are no rows."""
        return list(next(iter(self.rows.values()), ()))

    def filter_rows(self, mask: Sequence[bool]) -> Self:
        """Return the view of the rows where `mask`, which has an entry for each, is true."""
        rows = {
            index: row
            for (index, row), is_selected in zip(self.rows.items(), mask, strict=True)
            if is_selected
        }
        return replace(self, rows=rows)

    def get_column(self, column: str) -> list[str]:
        """Return each row's text in `column`, without validation."""
        return [row[column] for row in self.rows.values()]

    def format_sample_names(self, column: str, values: Collection[str]) -> str:
        """Return the comma-separated names of the samples that have one of `values` in `column`."""
        return ", ".join(row["sample"] for row in self.rows.values() if row[column] in values)

    def find_column(self, name: str, config_key: str) -> str:
        """Return the column that matches `name`, which is the value of the comparison's `config_key`."""
        column = normalise_column_name(name)
        if column not in self.header:
            suggestions = format_suggestions(name, self.header)
            raise HalxError(f'comparison.{config_key}: {self.name} has no column "{name}".{suggestions}')
        return column

    def find_non_missing(self, column: str) -> list[bool]:
        """Return the mask of the rows whose `column` is neither blank nor a word such as NA."""
        self._validate_values(column, reject_na_words=False)
        return [bool(text) and not describe_missing_value(text) for text in self.get_column(column)]

    def get_required_values(self, column: str, reject_na_words: bool = False) -> list[str]:
        """Return the values of `column`. None may be blank or, if `reject_na_words`, a word such as NA."""
        if blank_samples := self.format_sample_names(column, [""]):
            raise HalxError(
                f'{self.name}: "{column}" is blank for {blank_samples}. The comparison needs a value.'
            )
        self._validate_values(column, reject_na_words)
        return self.get_column(column)

    def get_levels(self, column: str, reject_na_words: bool = False) -> list[str]:
        """Return `get_required_values`. No two may differ only in letter case, which would split a level."""
        values = self.get_required_values(column, reject_na_words)
        spellings: dict[str, str] = {}
        for value in values:
            first_spelling = spellings.setdefault(value.casefold(), value)
            if first_spelling != value:
                raise HalxError(
                    f'{self.name}: "{column}" is written both "{first_spelling}" and "{value}". Use one spelling, '
                    "or, for two levels, names that differ in more than letter case."
                )
        return values

    def find_level(self, column: str, name: str, config_key: str) -> str:
        """Return the level of `column` that matches `name`, the value of `config_key`, in any letter case."""
        levels = self.get_levels(column)
        for level in levels:
            if level.casefold() == normalize("NFC", name).casefold():
                return level
        level_list = ", ".join(f'"{level}"' for level in sorted(set(levels))[:MAX_LEVELS_IN_MESSAGE])
        raise HalxError(
            f'comparison.{config_key}: no sample in {self.name} has "{name}" in "{column}", '
            f"which holds {level_list}.{format_suggestions(name, levels)}"
        )

    def validate_level_spelling(
        self, column: str, compared_levels: Collection[str], rare_levels: Collection[str]
    ) -> None:
        """Raise HalxError if a value of `column` is a misspelling of one of `compared_levels`.

        Its samples would be excluded. Only one of `rare_levels` is suspected of more than stray punctuation.
        """
        raise_if_problems(
            f'{self.name}: "{column}" is "{value}" in the rows of {self.format_sample_names(column, [value])}, '
            f'which looks like a misspelling of "{level}". Correct it or, for another group, give it a more '
            "distinct name."
            for value in sorted(set(self.get_column(column)) - set(compared_levels))
            for level in compared_levels
            if _is_misspelling(value, level, allow_edits=value in rare_levels)
        )

    def parse_numbers(self, column: str) -> list[float] | None:
        """Return the numbers in `column`, which may have either decimal mark; None if it is a column of words."""
        values = self.get_required_values(column, reject_na_words=True)
        self._validate_decimal_marks(column)
        words = sorted({text for text in values if not math.isfinite(_parse_number(text))})
        if words and 2 * len(words) < len(set(values)):
            raise HalxError(
                f'{self.name}: "{column}" mixes numbers with "{words[0]}" '
                f"({self.format_sample_names(column, words[:1])}). "
                "Give every compared sample a number, or use words throughout."
            )
        return None if words else list(map(_parse_number, values))

    def parse_events(self, column: str) -> list[bool]:
        """Return the event indicators in `column`: true for one of EVENT_WORDS, false for one of CENSORED_WORDS."""
        values = self.get_required_values(column, reject_na_words=True)
        words = [re.sub(r"[.,]0+$", "", text.casefold()) for text in values]
        raise_if_problems(
            f'{self.name}: "{column}" is "{text}" for {self.format_sample_names(column, [text])}. '
            "Write 1 where the event happened, and 0 where follow-up ended without it."
            for text, word in zip(values, words, strict=True)
            if word not in (*EVENT_WORDS, *CENSORED_WORDS)
        )
        return [word in EVENT_WORDS for word in words]

    def _validate_decimal_marks(self, column: str) -> None:
        """Raise HalxError if a comma or point in `column` could be a decimal mark or a thousands separator."""
        values = self.get_column(column)
        # A mark before three digits is decimal only if another value shows it to be. A point is the default decimal
        # mark, so it is ambiguous only in a column that has three-digit integers.
        has_hundreds = any(re.fullmatch(r"\d{3}", text) for text in values)
        for mark in (",", ".") if has_hundreds else (",",):
            marked_values = [text for text in values if mark in text]
            is_ambiguous = all(
                re.fullmatch(THOUSANDS_REGEX, text.replace(mark, ",")) for text in marked_values
            )
            if marked_values and is_ambiguous:
                example = marked_values[0]
                raise HalxError(
                    f'{self.name}: "{column}" of sample {self.format_sample_names(column, [example])} is '
                    f'"{example}", which could be {example.replace(mark, "")} or {_parse_number(example):g}. '
                    "Write which."
                )

    def _validate_values(self, column: str, reject_na_words: bool) -> None:
        """Raise HalxError if `column` has a spreadsheet error or, if `reject_na_words`, a word such as NA."""
        raise_if_problems(
            f'{self.name}: "{column}" of sample {row["sample"]} {reason}.'
            for row in self.rows.values()
            if (reason := describe_missing_value(row[column], reject_na_words))
        )


def _parse_number(text: str) -> float:
    """Return `text` as a number, or NaN. A comma is a decimal mark; a space or apostrophe separates thousands."""
    ungrouped_text = re.sub(r"(?<=\d)[ '](?=\d{3}\b)", "", normalize("NFKC", text))
    try:
        return float(ungrouped_text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def _normalise_level(level: str) -> str:
    """Return `level` in lower case, without spaces and punctuation other than a sign or a point between digits."""
    return re.sub(r"[\s_;:'\"`?!*]|(?<!\d)[.,]|[.,](?!\d)|(?<=[^\W\d])-(?=[^\W\d])", "", level.casefold())


def _is_misspelling(value: str, level: str, allow_edits: bool) -> bool:
    """Return whether `value` is `level` but for punctuation or, if `allow_edits`, swapped or edited letters.

    Names that are short, or that differ in a number or a sign, are assumed to differ on purpose.
    """
    value = _normalise_level(value)
    level = _normalise_level(level)
    if value == level:
        return True
    if not allow_edits or re.findall(r"\d+|[+-]", value) != re.findall(r"\d+|[+-]", level):
        return False
    if sorted(value) == sorted(level):
        return True
    matching_length = sum(block.size for block in SequenceMatcher(None, value, level).get_matching_blocks())
    max_length = max(len(value), len(level))
    max_edit_count = 2 if max_length >= MIN_LENGTH_FOR_TWO_EDITS else 1
    return max_length >= MIN_LENGTH_FOR_ONE_EDIT and max_length - matching_length <= max_edit_count
