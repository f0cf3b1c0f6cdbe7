"""Find the samples that share a subject, a block such as a cage, or a batch. Needs no NumPy."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from halx.cohort.config_types import ComparisonConfig
from halx.errors import HalxError
from halx.io.user_tables import normalise_column_name
from halx.statistics.design.sheet_columns import SheetView

_SUFFIX = r"(_?(id|no|nr|number|name|code))?\.?"
BATCH_COLUMN = re.compile(
    rf"(batch|centre|center|site|hospital|lab|instrument|cytometer|plate|run|experiment){_SUFFIX}"
)
# A family name is a surname, which unrelated subjects share.
BLOCK_COLUMN = re.compile(rf"(?!family_?name)(cage|litter|family|household){_SUFFIX}")
# These may number the hospitals and labs, but more often number the patients and their specimens.
AMBIGUOUS_COLUMN = re.compile(r"(hospital|lab)_?(id|no|nr|number|code)\.?")
ANIMAL_NUMBER_PREFIX = re.compile(r"(mouse|animal|rat|m|rep|replicate|no|n|#)?[\s_.#-]*", re.IGNORECASE)
MIN_SUBJECTS_PER_SITE = 3  # on average, for an ambiguous column to be a batch
MIN_DONOR_COUNT = 4  # distinct values, for a column to be suspected of naming donors
MIN_CROSSED_DONOR_COUNT = 6  # the same, if its values need not be nested in the groups
MAJORITY_FRACTION = 0.75  # of the samples


class Replicates(NamedTuple):
    """A comparison's replicate structure. The names and codes have an entry for each sample."""

    subject_column: str
    subject_names: list[str]
    subject_codes: list[int]
    independent_codes: list[int]  # samples with different codes share neither a subject nor a random block
    block_columns: list[str]
    fixed_effect_columns: list[
        str
    ]  # the batch columns, and the block columns within which the outcome varies


class _RestartedNumbering(NamedTuple):
    """Names that count from 1 in every group: the text before the number, and each group's largest number."""

    prefix: str
    max_numbers: set[int]


def factorise_values(values: Iterable[Hashable]) -> list[int]:
    """Return an integer code for each of `values`, numbered in order of first appearance."""
    codes: dict[Hashable, int] = {}
    return [codes.setdefault(value, len(codes)) for value in values]


def is_batch_or_block_column(column: str) -> bool:
    """Return whether `column` is the heading of a batch or a block. Its values decide whether it is used as one."""
    return any(pattern.fullmatch(column) for pattern in (BATCH_COLUMN, BLOCK_COLUMN))


def find_replicates(
    sheet: SheetView,
    config: ComparisonConfig,
    configured_columns: set[str],
    outcomes: Sequence[Hashable],
    has_visits: bool,
) -> Replicates:
    """Return the subjects, blocks and batches of `sheet`. Raise HalxError where they are ambiguous.

    `configured_columns` are those that the entry `config` names. `outcomes` has each sample's group or number.
    If `has_visits`, a subject's samples are paired across visits and not across groups.
    """
    subject_column = "subject" if "subject" in sheet.header else "sample"
    if "subject" in config:
        subject_column = sheet.find_column(config["subject"], "subject")
    has_subjects = subject_column != "sample" or "subject" in config
    subjects = _get_subject_names(sheet, config, subject_column, outcomes, has_visits)

    explicit_columns = configured_columns | set(map(normalise_column_name, config.get("ignore", ())))
    reserved_columns = explicit_columns - set(map(normalise_column_name, config.get("covariates", ())))
    candidates = [
        name for name in sheet.header if name not in reserved_columns and any(sheet.get_column(name))
    ]
    block_columns = [sheet.find_column(name, "blocks") for name in config.get("blocks", ())]
    # A column none of whose values is shared by two subjects identifies subjects or samples, whatever its heading.
    grouping_columns = [
        name
        for name in candidates
        if is_batch_or_block_column(name) and _count_subjects_per_value(sheet, name, subjects) > 1
    ]
    block_columns += [name for name in grouping_columns if BLOCK_COLUMN.fullmatch(name)]
    batch_columns = [
        name
        for name in candidates
        if name == "batch"
        or (
            name in grouping_columns
            and _is_batch(sheet, name, subjects, has_subjects, name in explicit_columns)
        )
    ]
    if not has_subjects:
        for name in candidates:
            if name not in (*block_columns, *batch_columns, *explicit_columns):
                _validate_not_donor_column(sheet, name, outcomes)

    subject_codes = factorise_values(subjects)
    independent_codes = subject_codes
    fixed_effect_columns = list(batch_columns)
    for name in block_columns:
        blocks = sheet.get_levels(name, reject_na_words=True)
        if _is_crossed(blocks, outcomes):
            if name not in explicit_columns:
                _validate_block_numbering(sheet, name, blocks, outcomes)
            fixed_effect_columns.append(name)
        else:
            independent_codes = _merge_partitions(independent_codes, factorise_values(blocks))
    return Replicates(
        subject_column, subjects, subject_codes, independent_codes, block_columns, fixed_effect_columns
    )


def _get_subject_names(
    sheet: SheetView, config: ComparisonConfig, column: str, outcomes: Sequence[Hashable], has_visits: bool
) -> list[str]:
    """Return each sample's subject from `column`, validated against the key `paired` of `config`."""
    names = sheet.get_levels(column, reject_na_words=column != "sample")
    if "paired" not in config:
        _validate_subject_numbering(sheet, column, names, outcomes)
    elif not config["paired"]:
        return [f"{name} ({outcome})" for name, outcome in zip(names, outcomes, strict=True)]
    elif not has_visits and len(set(names)) == len(set(zip(names, outcomes, strict=True))):
        raise HalxError(
            f'comparison: `paired` is true, but no value of "{column}" in {sheet.name} is in two groups. '
            "Name the column of subjects, as `subject`."
        )
    return names


def _count_subjects_per_value(sheet: SheetView, column: str, subjects: Sequence[str]) -> float:
    """Return the mean number of distinct `subjects` that have each non-blank value of `column`."""
    pairs = {
        (value, subject) for value, subject in zip(sheet.get_column(column), subjects, strict=True) if value
    }
    return len(pairs) / len({value for value, _ in pairs})


def _is_batch(
    sheet: SheetView, column: str, subjects: Sequence[str], has_subjects: bool, is_configured: bool
) -> bool:
    """Return whether `column` is a batch. Unless `has_subjects`, `subjects` are only the samples' names."""
    value_count = len(set(sheet.get_column(column)))
    if not BATCH_COLUMN.fullmatch(column) or 2 * value_count > len(subjects):
        return False
    if is_configured or not AMBIGUOUS_COLUMN.fullmatch(column):
        return True
    if _count_subjects_per_value(sheet, column, subjects) < MIN_SUBJECTS_PER_SITE:
        return False
    if not has_subjects and value_count >= MIN_DONOR_COUNT:
        raise HalxError(
            f'{sheet.name}: "{column}" may identify patients or sites. Add one of these to the comparison: for '
            f"patients, `subject: {column}`; for sites, `covariates: [{column}]`; or `ignore: [{column}]`."
        )
    return True


def _is_crossed(blocks: Sequence[str], outcomes: Sequence[Hashable]) -> bool:
    """Return whether MAJORITY_FRACTION of the samples are in `blocks` that have several distinct `outcomes`."""
    outcome_counts = Counter(block for block, _ in set(zip(blocks, outcomes, strict=True)))
    return sum(outcome_counts[block] > 1 for block in blocks) >= MAJORITY_FRACTION * len(blocks)


def _merge_partitions(codes: list[int], other_codes: list[int]) -> list[int]:
    """Return the codes of the connected components in which samples with equal `codes` or `other_codes` join."""
    while True:
        merged_codes = codes
        for partition in (other_codes, codes):
            min_codes: dict[int, int] = {}
            for part, code in zip(partition, merged_codes, strict=True):
                min_codes[part] = min(code, min_codes.get(part, code))
            merged_codes = [min_codes[part] for part in partition]
        if merged_codes == codes:
            return factorise_values(codes)
        codes = merged_codes


def _detect_restarted_numbering(
    names: Sequence[str], outcomes: Sequence[Hashable]
) -> _RestartedNumbering | None:
    """Return the numbering of `names` if it restarts from 1 for each of the distinct `outcomes`, else None."""
    prefixes = set()
    numbers_by_outcome = defaultdict(set)
    for name, outcome in zip(names, outcomes, strict=True):
        match = re.fullmatch(r"(\D*)(\d{1,6})", name)
        if not match:
            return None
        prefixes.add(match[1])
        numbers_by_outcome[outcome].add(int(match[2]))
    # One gap is allowed, for an animal that was lost.
    is_consecutive = all(
        len(numbers) > 1 and min(numbers) > 0 and max(numbers) <= len(numbers) + 1
        for numbers in numbers_by_outcome.values()
    )
    if len(numbers_by_outcome) > 1 and len(prefixes) == 1 and is_consecutive:
        return _RestartedNumbering(prefixes.pop(), set(map(max, numbers_by_outcome.values())))
    return None


def _validate_subject_numbering(
    sheet: SheetView, column: str, subjects: Sequence[str], outcomes: Sequence[Hashable]
) -> None:
    """Raise HalxError if equal names in `subjects` may be different animals, numbered within each group."""
    numbering = _detect_restarted_numbering(subjects, outcomes)
    if numbering and (ANIMAL_NUMBER_PREFIX.fullmatch(numbering.prefix) or len(numbering.max_numbers) > 1):
        raise HalxError(
            f'{sheet.name}: "{column}" counts from 1 in every group. If "{subjects[0]}" is one and the same subject '
            "in each, add `paired: true` to the comparison. If each group has its own subjects, add `paired: false`."
        )


def _validate_block_numbering(
    sheet: SheetView, column: str, blocks: Sequence[str], outcomes: Sequence[Hashable]
) -> None:
    """Raise HalxError if equal names in `blocks` may be different blocks, numbered within each group."""
    if _detect_restarted_numbering(blocks, outcomes):
        raise HalxError(
            f'{sheet.name}: "{column}" counts from 1 in every group. If "{blocks[0]}" holds several groups, add '
            f"`blocks: [{column}]` to the comparison. Otherwise give each {column} its own name."
        )


def _validate_not_donor_column(sheet: SheetView, column: str, outcomes: Sequence[Hashable]) -> None:
    """Raise HalxError if the values of `column` repeat within `outcomes` as the names of donors would."""
    values = sheet.get_column(column)
    sample_counts = Counter(filter(None, values))
    value_outcomes = set(zip(values, outcomes, strict=True))
    outcome_counts = Counter(value for value, _ in value_outcomes if value)
    repeated_count = sum(count for count in sample_counts.values() if count > 1)
    nested_count = sum(sample_counts[value] for value, count in outcome_counts.items() if count == 1)
    majority_count = MAJORITY_FRACTION * len(values)
    # Among many values, repeats within a group are not due to chance, even if a donor is in two groups.
    has_many_repeats = (
        len(sample_counts) >= MIN_CROSSED_DONOR_COUNT
        and repeated_count >= majority_count
        and len(value_outcomes) <= majority_count
    )
    if (
        len(sample_counts) >= MIN_DONOR_COUNT
        and 2 * repeated_count >= len(values)
        and (nested_count >= majority_count or has_many_repeats)
    ):
        raise HalxError(
            f'{sheet.name}: "{column}" repeats as the names of donors would, and a donor\'s samples are not '
            f"independent. Add one of these to the comparison: `subject: {column}`; for cages or the like, "
            f"`blocks: [{column}]`; or, if it is neither, `ignore: [{column}]`."
        )
