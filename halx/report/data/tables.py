"""The report's data on the samples' groups, the sources of populations, the cell types and the scores."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from halx.cohort.cell_type_table import split_type_path
from halx.plotting.colours import assign_population_colours
from halx.plotting.data.grouping import Grouping
from halx.plotting.data.sample_groups import SampleGroups, SheetRows
from halx.populations.sources.registry import PopulationSource
from halx.populations.store import PopulationCounts
from halx.report.data.encoding import JsonObject, ResultTables, encode_columns
from halx.statistics.comparisons.registry import get_comparison_kind
from halx.statistics.design.matrix import WHOLE_COHORT_STRATUM

MAX_LEVEL_COUNT = 23  # for a column other than `batch` to be offered as a colouring


def build_grouping_data(sheet: SheetRows, tables: ResultTables) -> list[JsonObject]:
    """Return the columns of `sheet` that can colour the samples: the compared ones, the batch, then the rest."""
    groupings: dict[str, Grouping] = {}
    if "design" in tables:
        for design in tables["design"].itertuples():
            if get_comparison_kind(design.kind).has_levels:
                groupings.setdefault(design.column, Grouping(design.column, (design.control, design.case)))
    compared_groupings = list(groupings.values()) or [Grouping()]
    sample_groups = [SampleGroups.from_grouping(sheet, grouping) for grouping in compared_groupings]
    compared_columns = {groups.column for groups in sample_groups}
    for column in dict.fromkeys(["batch", *sheet[0]]):
        if column in compared_columns:
            continue
        groups = SampleGroups.from_column(sheet, column)
        max_level_count = len(sheet) if column == "batch" else MAX_LEVEL_COUNT
        if 1 < len(groups.levels) <= max_level_count:
            sample_groups.append(groups)
    return [vars(groups) | {"codes": groups.codes.tolist()} for groups in sample_groups]


def build_strata_data(tables: ResultTables, samples: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Return each stratum of the first comparison in `tables`, with its indices into `samples`."""
    if "design" not in tables:
        return [(WHOLE_COHORT_STRATUM, list(range(len(samples))))]
    design_samples = tables["design_samples"]
    first_comparison = design_samples[design_samples.comparison == design_samples.comparison.iloc[0]]
    sample_index = pd.Index(samples)
    return [
        (str(stratum), sample_index.get_indexer(rows["sample"]).tolist())
        for stratum, rows in first_comparison.groupby("stratum", sort=False)
    ]


def build_source_data(source: PopulationSource, counts: PopulationCounts | None) -> JsonObject:
    """Return the fields of `source` and, if it is compared and so has `counts`, its populations and leaf counts."""
    if counts is None:
        return asdict(source)
    colours = assign_population_colours(counts.populations)
    populations = {
        population.id: {
            "name": population.name,
            "leaves": population.leaves,
            "parent": population.parent,
            "colour": colours[population.id],
            "unresolved": population.unresolved,
        }
        for population in counts.populations.list_distinct()
    }
    return asdict(source) | {"populations": populations, "leafCounts": counts.leaf_counts.tolist()}


def build_score_data(scores: pd.DataFrame) -> JsonObject:
    """Return each metric's mean and range over the samples, by method and depth, from the table `scores`."""
    rows: dict[tuple[str, str], JsonObject] = {}
    depths = scores.cv_score.fillna("").astype(str)
    for (method, depth, metric), values in scores.groupby(["method", depths, "metric"], sort=False).value:
        row = rows.setdefault((method, depth), {"method": method, "cv_score": depth, "samples": len(values)})
        row |= {metric: values.mean(), f"{metric}_low": values.min(), f"{metric}_high": values.max()}
    return encode_columns(pd.DataFrame(rows.values()))


def build_type_data(type_table: pd.DataFrame) -> JsonObject:
    """Return the columns of `type_table` in depth-first order, with each type's `level` and `title`."""
    type_names = set(type_table.population)
    paths = [split_type_path(name, type_names) for name in type_table.population]
    # The first row is Unknown, which gets no rank and so sorts last.
    rank_by_path = {path: rank for rank, path in enumerate(paths[1:])}

    def get_ancestor_ranks(row: int) -> list[int]:
        """Return the rank of each prefix of the path in `row`."""
        path = paths[row]
        return [rank_by_path.get(path[: level + 1], len(rank_by_path)) for level in range(len(path))]

    table = type_table.assign(level=[len(path) - 1 for path in paths], title=[path[-1] for path in paths])
    return encode_columns(table.iloc[sorted(range(len(paths)), key=get_ancestor_ranks)])
