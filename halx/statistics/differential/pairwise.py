"""The joint test of several levels, from the tests of their pairs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from halx.statistics.design.matrix import Design
from halx.statistics.population_statistics import POPULATION_KEY_COLUMNS

type DesignTest = Callable[[Design], pd.DataFrame]

IDENTIFYING_COLUMNS = (*POPULATION_KEY_COLUMNS, "stratum", "marker")


def run_tests_reusing_pairs(
    designs: Sequence[Design], run_test: DesignTest, run_pair_test: DesignTest
) -> list[pd.DataFrame]:
    """Return the table of `run_test` for each of `designs`, or the combination of its pairs' tables.

    A pair that equals one of `designs` is not fitted again. Any other pair is fitted by `run_pair_test`.
    """
    tables = {index: run_test(design) for index, design in enumerate(designs) if not design.pairwise_designs}
    unnamed_designs = [_strip_metadata(design) for design in designs]

    def get_pair_table(pair: Design) -> pd.DataFrame:
        """Return the existing result table for the design `pair`, or run its test if there is none."""
        unnamed_pair = _strip_metadata(pair)
        if unnamed_pair in unnamed_designs:
            return tables[unnamed_designs.index(unnamed_pair)]
        return run_pair_test(pair)

    for index, design in enumerate(designs):
        if design.pairwise_designs:
            pair_tables = [get_pair_table(pair) for pair in design.pairwise_designs]
            tables[index] = combine_pairwise_tests(pair_tables, design)
    return [tables[index] for index in range(len(designs))]


def _strip_metadata(design: Design) -> Design:
    """Return `design` without the fields that cannot change its tests."""
    return replace(design, name="", predict=False)


def combine_pairwise_tests(pair_tables: Sequence[pd.DataFrame], design: Design) -> pd.DataFrame:
    """Return the table of `design` from `pair_tables`, which are those of its pairwise designs, with equal rows.

    A row has Simes's p-value and the largest absolute effect. A column `mix` is that of the pair with that effect.
    """
    p_values = np.sort([table.p_value for table in pair_tables], axis=0)  # (pairs, tests), with NaN last
    ranks = np.arange(1, len(pair_tables) + 1)[:, None]
    simes_bounds = p_values * np.isfinite(p_values).sum(axis=0) / ranks
    pairs_per_subject = len(set(design.group)) - 1
    subject_counts = np.sum([table.subjects for table in pair_tables], axis=0) / pairs_per_subject
    absolute_effects = np.abs([table.effect for table in pair_tables])
    max_effects = np.fmax.reduce(absolute_effects)
    combined = pair_tables[0].filter(IDENTIFYING_COLUMNS)
    combined = combined.assign(
        comparison=design.name,
        subjects=np.ceil(subject_counts).astype(int).clip(max=len(set(design.subject_codes))),
        effect=max_effects,
        p_value=np.fmin.reduce(simes_bounds),
    )
    if "mix" in pair_tables[0]:
        is_mixed = np.array([table.mix == "yes" for table in pair_tables])
        is_largest = np.isclose(absolute_effects, max_effects)
        combined["mix"] = np.where((is_mixed & is_largest).any(axis=0), "yes", "no")
    return combined
