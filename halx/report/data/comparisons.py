"""The report's JSON for each comparison: its labels, design, findings and tests, and the samples' marker means."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from halx.io.archive import read_array, read_metadata
from halx.populations.source_files import ProfiledSourceFiles
from halx.populations.store import read_populations
from halx.report.data.encoding import MAX_TABLE_ROWS, JsonObject, ResultTables, encode_base64, encode_columns
from halx.statistics.comparisons.registry import get_comparison_kind
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST, AUC_TEST, STATE_TEST
from halx.statistics.findings.selection import TEST_KEY_COLUMNS

TEST_KINDS = (ABUNDANCE_TEST, STATE_TEST, AUC_TEST)
MEAN_KEY_COLUMNS = ["method", "cluster", "marker"]
DRIVER_COLUMNS = [*TEST_KEY_COLUMNS, "marker", "direction", "supported"]
SHARED_DESIGN_COLUMNS = ["kind", "column", "case", "control", "abundance_effect", "state_effect"]
# The scripts do not use these, or derive them from other data.
OMITTED_COLUMNS = ["comparison", "cv_score", "name", "population", "status", "markers", "test", "sample"]
MAX_SECONDARY_ROWS = 4000
# By the page's name of a table. The comparisons share each limit equally, and other tables have none.
ROW_LIMITS = {
    **dict.fromkeys((*TEST_KINDS, "curves"), MAX_TABLE_ROWS),
    **dict.fromkeys(("nested", "features"), MAX_SECONDARY_ROWS),
}
MAX_MEAN_COUNT = 800_000
# A mean is quantised to a 16-bit number of steps.
MAX_STEP_COUNT = 32_000
MISSING_STEP_COUNT = -32_768


def _drop_repeated_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with one row for each test, instead of one for each depth at which its population exists."""
    return table.drop_duplicates([*TEST_KEY_COLUMNS, "marker"] if "marker" in table else TEST_KEY_COLUMNS)


def build_comparison_data(tables: ResultTables, samples: Sequence[str]) -> list[JsonObject]:
    """Return the JSON of each comparison in the result `tables`, with its tests sorted by p-value.

    A sample is identified by its index in `samples`.
    """
    page_tables = {
        **{
            kind: _drop_repeated_tests(tables[kind]).sort_values("p_value", kind="stable")
            for kind in TEST_KINDS
        },
        "drivers": _drop_repeated_tests(tables["drivers"])[DRIVER_COLUMNS],
        "findings": tables["findings"],
        "nested": tables["nested_findings"],
        "curves": tables["survival_curves"],
        "predictions": tables["predictions"],
        "scores": tables["prediction_scores"],
        "features": tables["prediction_features"],
        "roc": tables["prediction_roc"],
        "designs": tables["design"].drop(columns="left_out"),
        "roles": _add_sample_indices(tables["design_samples"], samples),
    }
    names = tables["design"].comparison.unique()
    row_limits = {key: limit // len(names) for key, limit in ROW_LIMITS.items()}
    return [_encode_comparison(name, page_tables, row_limits) for name in names]


def _add_sample_indices(table: pd.DataFrame, samples: Sequence[str]) -> pd.DataFrame:
    """Add the column `row` to `table`: the index of each row's sample in `samples`."""
    return table.assign(row=table["sample"].map({sample: index for index, sample in enumerate(samples)}))


def _encode_comparison(name: str, page_tables: ResultTables, row_limits: Mapping[str, int]) -> JsonObject:
    """Return the JSON of the comparison `name`, with its rows of `page_tables` up to `row_limits`."""
    tables = {key: table[table.comparison == name] for key, table in page_tables.items()}
    truncated_tables = {key: table[: row_limits.get(key)] for key, table in tables.items()}
    design = tables["designs"].iloc[0]
    kind = get_comparison_kind(design.kind)
    return design[SHARED_DESIGN_COLUMNS].to_dict() | {
        "name": name,
        "labels": asdict(kind.labels),
        "traits": {
            "effect_model": kind.effect_model.value,
            "evidence_plot": kind.evidence_plot.value,
            "has_signed_effect": kind.has_signed_effect,
            "is_censored": kind.is_censored,
        },
        "visits": [design.from_visit, design.to_visit] if kind.has_visits else [],
        "tested": sum(int(tables[key].p_value.notna().sum()) for key in TEST_KINDS),
        "beyond": {key: len(tables[key]) - len(truncated_tables[key]) for key in TEST_KINDS},
        "tables": {
            key: encode_columns(table.drop(columns=OMITTED_COLUMNS, errors="ignore"), categorical=True)
            for key, table in truncated_tables.items()
        },
    }


def build_marker_mean_data(tables: ResultTables, sources: Sequence[ProfiledSourceFiles]) -> JsonObject:
    """Return each sample's quantised marker means, for the findings in `tables` and then the best other tests.

    The means are read from the profiles of `sources`. There are at most MAX_MEAN_COUNT means.
    """
    ranked_keys = _rank_mean_keys(tables)
    key_parts = []
    mean_parts = []
    for files in sources:
        populations = read_populations(files.source.populations)
        sample_means = read_array(files.profiles, "summaries")[:, :, 0]  # (samples, populations, markers)
        keys = ranked_keys[: MAX_MEAN_COUNT // len(sample_means)]
        keys = keys[keys.method == files.source.method]
        population_ids = [population.id for population in populations.list_distinct()]
        population_indices = pd.Index(population_ids).get_indexer(keys.cluster)
        marker_indices = pd.Index(read_metadata(files.profiles)["markers"]).get_indexer(keys.marker)
        key_parts.append(keys)
        mean_parts.append(sample_means[:, population_indices, marker_indices].T)
    means = np.concatenate(mean_parts)  # (keys, samples)
    min_steps = np.nanmax(np.abs(means), axis=1, initial=1e-9) / MAX_STEP_COUNT
    steps = 10 ** np.ceil(np.log10(min_steps, dtype=float))
    step_counts = np.nan_to_num((means / steps[:, None]).round(), nan=MISSING_STEP_COUNT)
    return {
        "keys": encode_columns(pd.concat(key_parts).assign(step=steps), categorical=True),
        "steps": encode_base64(step_counts, "<i2"),
    }


def _rank_mean_keys(tables: ResultTables) -> pd.DataFrame:
    """Return the MEAN_KEY_COLUMNS of the tested markers: findings first, and then by p-value.

    A marker that drives an AUC has the rank of that AUC's test.
    """
    parts = [tables[STATE_TEST]]
    drivers = _drop_repeated_tests(tables["drivers"])
    if len(drivers):
        auc_tests = _drop_repeated_tests(tables[AUC_TEST])
        auc_tests = auc_tests.assign(p_value=auc_tests.p_value.where(auc_tests.finding != "yes", 0))
        parts.append(drivers.merge(auc_tests[[*TEST_KEY_COLUMNS, "p_value"]]))
    state_findings = tables["findings"][tables["findings"].kind == STATE_TEST]
    if len(state_findings):
        parts.append(state_findings.assign(p_value=-1.0))
    tests = pd.concat([part[[*MEAN_KEY_COLUMNS, "p_value"]] for part in parts]).dropna(subset="p_value")
    return tests.sort_values("p_value", kind="stable")[MEAN_KEY_COLUMNS].drop_duplicates()
