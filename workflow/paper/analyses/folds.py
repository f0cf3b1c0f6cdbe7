"""Each cluster's AUC with folds by cell and by subject, on the true groups and on shuffled ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.cohort.config_types import ComparisonConfig
from halx.io.archive import read_archive
from halx.io.tables import write_table
from halx.numerics.arrays import BoolArray
from halx.populations.store import read_populations
from halx.statistics.auc.cross_validation import compute_forest_auc
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.profiles import MIN_PROFILE_CELLS, CohortProfiles

MIN_GROUP_SUBJECTS = 4
COLUMNS = ("stratum", "cluster", "groups", "shuffle", "folds", "cell_auc")


def shuffle_groups(design: Design, rng: np.random.Generator) -> BoolArray:
    """Return a random case indicator for the samples of `design`, of shape (samples,).

    Whole subjects are permuted within their batch. In a paired design, each subject's two groups swap with
    probability 0.5.
    """
    subject_codes = np.array(design.subject_codes)
    is_case = np.array(design.is_case)
    if design.is_paired:
        return is_case ^ (rng.random(subject_codes.max() + 1) < 0.5)[subject_codes]
    first_rows = np.unique(subject_codes, return_index=True)[1]
    is_case_subject = is_case[first_rows]
    batch_codes = np.array(design.batch_codes)[first_rows]
    for batch_code in np.unique(batch_codes):
        is_case_subject[batch_codes == batch_code] = rng.permutation(
            is_case_subject[batch_codes == batch_code]
        )
    return is_case_subject[subject_codes]


def compare_folds(
    output_path: Path,
    profiles: Path,
    populations: Path,
    sheet: Sequence[Mapping[str, str]],
    comparison: ComparisonConfig | Sequence[ComparisonConfig],
    shuffle_count: int,
    seed: int,
) -> None:
    """Write each cluster's AUC with folds by cell and by subject to `output_path`.

    It is computed on the groups of `comparison` in `sheet`, and on `shuffle_count` shuffles of them, for the
    clusters of the main depth that `MIN_GROUP_SUBJECTS` subjects of both groups have. `profiles` and
    `populations` are the paths of HAL-x's outputs.
    """
    cohort_profiles = CohortProfiles(**read_archive(profiles)[1])
    population_set = read_populations(populations)
    rng = np.random.default_rng(seed)
    distinct_clusters = population_set.list_distinct()
    rows = []
    for design in build_designs(sheet, comparison):
        design_rows = np.full(len(sheet), -1)
        design_rows[design.sample_rows] = range(len(design.sample_rows))
        groupings = [np.array(design.is_case), *(shuffle_groups(design, rng) for _ in range(shuffle_count))]
        for cluster in population_set.depths[population_set.main]:
            cluster_index = distinct_clusters.index(cluster)
            cells, sample_rows = cohort_profiles.get_forest_cells(cluster_index)
            is_retained = (design_rows[sample_rows] >= 0) & (
                cohort_profiles.counts[sample_rows, cluster_index] >= MIN_PROFILE_CELLS
            )
            cells = cells[is_retained]
            cell_design_rows = design_rows[sample_rows[is_retained]]
            subject_codes = np.array(design.subject_codes)[cell_design_rows]
            batch_codes = np.array(design.batch_codes)[cell_design_rows]
            for shuffle_index, grouping in enumerate(groupings):
                is_case = grouping[cell_design_rows]
                is_in_mixed_batch = np.isin(
                    batch_codes, np.intersect1d(batch_codes[is_case], batch_codes[~is_case])
                )
                subject_counts = [
                    len(set(subject_codes[is_in_mixed_batch & is_in_group]))
                    for is_in_group in (is_case, ~is_case)
                ]
                if min(subject_counts) < MIN_GROUP_SUBJECTS:
                    continue
                for fold_unit in ("cell", "subject"):
                    auc = compute_forest_auc(
                        cells, subject_codes, is_case, rng, batch_codes, fold_unit=fold_unit
                    ).cell_auc
                    rows.append(
                        (
                            design.stratum,
                            cluster.id,
                            "shuffled" if shuffle_index else "true",
                            shuffle_index,
                            fold_unit,
                            auc,
                        )
                    )
    write_table(output_path, pd.DataFrame(rows, columns=COLUMNS))
