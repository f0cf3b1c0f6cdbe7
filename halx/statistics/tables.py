"""Write the comparisons' result tables, from the populations' profiles and without reading any cells."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from halx.cohort.config_types import AucConfig
from halx.cohort.sample_sheet import SheetRow
from halx.io.archive import read_archive, read_array
from halx.io.table_columns import get_table_columns
from halx.io.tables import read_result, write_table
from halx.numerics.arrays import Float64Array
from halx.numerics.threads import get_thread_count
from halx.populations.model import Populations
from halx.populations.source_files import ProfiledSourceFiles
from halx.populations.store import read_populations
from halx.statistics.comparisons.design_tables import build_design_samples_table, describe_design
from halx.statistics.comparisons.planning import ComparisonConfigs, build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.differential.abundance import MIN_REFERENCE_POPULATIONS
from halx.statistics.differential.hypothesis_tests import add_q_values, run_abundance_tests, run_state_tests
from halx.statistics.differential.pairwise import run_tests_reusing_pairs
from halx.statistics.differential.permutation import MIN_PERMUTATIONS
from halx.statistics.differential.subset_composition import is_explained_by_composition
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST, AUC_TEST, STATE_TEST
from halx.statistics.findings.selection import TEST_KEY_COLUMNS, combine_tests, list_findings
from halx.statistics.findings.survival_curves import iter_survival_curves, select_plotted_tests
from halx.statistics.population_statistics import PopulationStatistics, expand_to_depths
from halx.statistics.profiles import CohortProfiles

NULLABLE_INTEGER_COLUMNS = ("cases", "controls", "event")


def write_result_table(path: Path, table_name: str, parts: Sequence[pd.DataFrame]) -> None:
    """Concatenate `parts` and write them to `path`, with the columns that are declared for `table_name`."""
    non_empty_parts = [part.dropna(axis=1, how="all") for part in parts if len(part)]
    table = pd.concat(non_empty_parts or [pd.DataFrame()]).reindex(columns=get_table_columns(table_name))
    write_table(path, table.astype({name: "Int64" for name in NULLABLE_INTEGER_COLUMNS if name in table}))


def _read_populations_by_method(sources: Sequence[ProfiledSourceFiles]) -> dict[str, Populations]:
    """Return the populations of each of `sources`, keyed by its method."""
    return {files.source.method: read_populations(files.source.populations) for files in sources}


def build_differential_tables(
    statistics: PopulationStatistics, overlaps: Float64Array, designs: Sequence[Design]
) -> dict[str, pd.DataFrame]:
    """Return the tests of all `designs` with their q-values, keyed by ABUNDANCE_TEST and STATE_TEST.

    `overlaps` (populations, populations) has the fraction of all cells that each pair in `statistics` has in common.
    """

    def run_annotated_state_tests(design: Design) -> pd.DataFrame:
        """Return the state tests of `design`, with the column `mix`."""
        table = run_state_tests(statistics, design)
        is_mixed = is_explained_by_composition(statistics, overlaps, design, table)
        return table.assign(mix=np.where(is_mixed, "yes", "no"))

    abundance_tables = run_tests_reusing_pairs(
        designs,
        run_test=partial(run_abundance_tests, statistics),
        run_pair_test=partial(run_abundance_tests, statistics, include_parent_effect=False),
    )
    state_tables = run_tests_reusing_pairs(
        designs, run_test=run_annotated_state_tests, run_pair_test=run_annotated_state_tests
    )
    return {ABUNDANCE_TEST: add_q_values(abundance_tables), STATE_TEST: add_q_values(state_tables)}


def write_differential_tables(
    sources: Sequence[ProfiledSourceFiles],
    overlaps: Path,
    sheet: Sequence[SheetRow],
    comparison: ComparisonConfigs,
    abundance: Path,
    state: Path,
    design: Path,
    design_samples: Path,
) -> None:
    """Test the populations of `sources` under the config's `comparison` of the sample `sheet`.

    `overlaps` is the archive of `write_population_overlaps`. The last four parameters are the output tables.
    """
    designs = build_designs(sheet, comparison)
    statistics = PopulationStatistics.from_files(sources)
    tables = build_differential_tables(statistics, read_array(overlaps, "shared"), designs)
    populations = _read_populations_by_method(sources)
    write_result_table(abundance, "abundance", [expand_to_depths(tables[ABUNDANCE_TEST], populations)])
    write_result_table(state, "state", [expand_to_depths(tables[STATE_TEST], populations)])

    is_tested = tables[ABUNDANCE_TEST].p_value.notna().to_numpy().reshape(len(designs), -1)
    reference_counts = (is_tested & statistics.is_reference).sum(axis=1)
    design_rows = [
        describe_design(stratum_design, sheet, relative=reference_count >= MIN_REFERENCE_POPULATIONS)
        for stratum_design, reference_count in zip(designs, reference_counts, strict=True)
    ]
    write_result_table(design, "design", [pd.DataFrame(design_rows)])
    write_result_table(
        design_samples,
        "design_samples",
        [build_design_samples_table(stratum_design, sheet) for stratum_design in designs],
    )


def write_auc_tables(
    sources: Sequence[ProfiledSourceFiles],
    state: Path,
    sheet: Sequence[SheetRow],
    comparison: ComparisonConfigs,
    settings: AucConfig,
    seed: int,
    auc: Path,
    drivers: Path,
) -> None:
    """Write the tables `auc` and `drivers` of the populations of `sources`, for each design that has an AUC.

    The designs are those of the config's `comparison` of the sample `sheet`. `settings` and `seed` configure the
    forests, and the table `state` decides which drivers are supported.
    """
    from halx.statistics.auc.table import PERMUTATIONS_PER_TEST, build_auc_tables

    designs = [design for design in build_designs(sheet, comparison) if design.kind.has_auc]
    populations = _read_populations_by_method(sources)
    max_designs_per_entry = max(Counter(design.config_index for design in designs).values(), default=0)
    population_count = sum(len(source.list_distinct()) for source in populations.values())
    permutation_count = max(
        MIN_PERMUTATIONS, PERMUTATIONS_PER_TEST * max_designs_per_entry * population_count
    )
    state_tests = read_result(state).drop_duplicates([*TEST_KEY_COLUMNS, "marker"])
    auc_tables = []
    driver_tables = []
    for files in sources if designs else ():
        metadata, arrays = read_archive(files.profiles)
        auc_table, driver_table = build_auc_tables(
            files.source.method,
            CohortProfiles(**arrays),
            populations[files.source.method].list_distinct(),
            metadata["markers"],
            designs,
            settings["trees"],
            settings["min_subjects"],
            seed,
            permutation_count,
            get_thread_count(),
        )
        auc_tables.append(expand_to_depths(auc_table, populations))
        if len(driver_table):
            driver_tables.append(expand_to_depths(_add_support(driver_table, state_tests), populations))
    write_result_table(auc, "auc", auc_tables)
    write_result_table(drivers, "drivers", driver_tables)


def _add_support(drivers: pd.DataFrame, state_tests: pd.DataFrame) -> pd.DataFrame:
    """Add `supported` to `drivers`: whether the marker's interval in `state_tests` confirms its direction."""
    marker_tests = drivers[[*TEST_KEY_COLUMNS, "marker"]].merge(state_tests, how="left")
    is_supported = np.where(drivers.direction == "up", marker_tests.ci_low > 0, marker_tests.ci_high < 0)
    return drivers.assign(supported=np.where(is_supported, "yes", "no"))


def write_findings_tables(
    sources: Sequence[ProfiledSourceFiles],
    overlaps: Path,
    abundance: Path,
    state: Path,
    auc: Path,
    named_methods: Collection[str],
    sheet: Sequence[SheetRow],
    comparison: ComparisonConfigs,
    findings: Path,
    nested: Path,
    survival_curves: Path,
) -> None:
    """Write the tables `findings`, `nested` and `survival_curves` from the tables `abundance`, `state` and `auc`.

    `sources`, `overlaps`, `sheet` and `comparison` are as in `write_differential_tables`. Of equivalent
    populations, one whose source is in `named_methods` leads the finding.
    """
    designs = build_designs(sheet, comparison)
    statistics = PopulationStatistics.from_files(sources)
    overlap_matrix = read_array(overlaps, "shared")
    tables = {
        ABUNDANCE_TEST: read_result(abundance),
        STATE_TEST: read_result(state),
        AUC_TEST: read_result(auc),
    }
    tests = combine_tests(tables, statistics, overlap_matrix, designs)
    finding_table, nested_table = list_findings(tests, overlap_matrix, designs, named_methods)
    write_result_table(findings, "findings", [finding_table])
    write_result_table(nested, "nested_findings", [nested_table])
    curves: list[pd.DataFrame] = []
    for design in designs:
        if design.kind.is_censored:
            curves += iter_survival_curves(
                select_plotted_tests(tests, finding_table, design), statistics, design
            )
    write_result_table(survival_curves, "survival_curves", curves)
