"""File size must not predict the group: the mean AUC of studies with no effect and one group's files thinned.

python -m benchmarks.file_size [DIRECTORY]   # DIRECTORY keeps the workflow's results between runs
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from benchmarks.cohort_findings import STUDY_COUNT, Cohort, read_cohort, shuffle_groups
from benchmarks.markdown_tables import print_records
from benchmarks.public_cohorts import build_public_config
from benchmarks.workflow_runs import open_work_directory
from halx.cohort.config import resolve_config
from halx.numerics.arrays import Float32Array, Int16Array
from halx.pipeline.planning.loading import load_cohort
from halx.populations.model import Population
from halx.populations.store import read_leaves, read_populations
from halx.preprocessing.cohort_cells import CohortCells
from halx.statistics.auc.table import build_auc_tables
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.profiles import CohortProfiles, SampleProfile, compute_forest_quota
from halx.statistics.sample_profiling import profile_sample
from tests.support.prediction_scores import score_prediction, score_simulated_study

RETAINED_FRACTIONS = (1, 0.3, 0.1, 0.01)
FOREST_STUDY_COUNT = 60
FOREST_TREE_COUNT = 60
STUDIES_PER_THINNING = 10  # profiling costs more than predicting


class Study(NamedTuple):
    """One shuffle of a cohort's groups, with the profiles of its partly thinned samples."""

    design: Design
    profiles: dict[str, CohortProfiles]  # by method
    seed: int


@dataclass(frozen=True)
class LabelledCohort:
    """A real cohort's transformed cells, with each cell's leaf by method, and each method's populations."""

    cohort: Cohort
    cells: Sequence[Float32Array]
    leaves: Mapping[str, Sequence[Int16Array]]
    populations: Mapping[str, Sequence[Population]]
    forest_quota: int

    @classmethod
    def from_run(cls, directory: Path, name: str) -> Self:
        """Run the workflow on the public cohort `name` in `directory`, and read its cells."""
        cohort = read_cohort(directory, name)
        config = resolve_config(build_public_config(name) | {"name": name})
        results_directory = directory / "results" / name
        with chdir(directory):
            reader = CohortCells(load_cohort(config).get_cell_files("type", "state"))
            cells = [
                reader.read_cells(sample, np.arange(reader.event_counts[sample]))
                for sample in reader.sample_names
            ]
        leaves = {}
        populations = {}
        for method in cohort.statistics.population_keys.method.unique():
            label_directory = results_directory / "labels" / method
            leaves[method] = [read_leaves(label_directory, sample) for sample in reader.sample_names]
            populations_path = results_directory / "work" / method / "populations.json"
            populations[method] = read_populations(populations_path).list_distinct()
        forest_quota = compute_forest_quota(config["auc"]["cells"], len(cells))
        return cls(cohort, cells, leaves, populations, forest_quota)

    def profile_thinned_samples(self, fraction: float, seed: int) -> dict[str, list[SampleProfile]]:
        """Retain each cell with probability `fraction`, and return every sample's profile by method."""
        rng = np.random.default_rng(seed)
        masks = [rng.random(len(cells)) < fraction for cells in self.cells]
        profiles = {}
        for method, populations in self.populations.items():
            profiles[method] = [
                profile_sample(leaves[mask], cells[mask].__getitem__, populations, self.forest_quota, rng)
                for leaves, cells, mask in zip(self.leaves[method], self.cells, masks, strict=True)
            ]
        return profiles

    def generate_studies(self, fraction: float, study_count: int) -> Iterator[Study]:
        """Yield `study_count` studies with shuffled groups, whose cases retain `fraction` of their cells."""
        full_profiles = self.profile_thinned_samples(1, 0)
        comparison = self.cohort.comparison
        for seed in range(study_count):
            if seed % STUDIES_PER_THINNING == 0:
                thinned_profiles = self.profile_thinned_samples(fraction, seed)
            sheet = shuffle_groups(self.cohort, seed).sheet
            sources = [
                thinned_profiles if group == comparison["case"] else full_profiles for group in sheet.group
            ]
            profiles = {}
            for method in self.populations:
                sample_profiles = [source[method][index] for index, source in enumerate(sources)]
                profiles[method] = CohortProfiles.from_samples(sample_profiles)
            yield Study(build_designs(sheet.to_dict("records"), comparison)[0], profiles, seed)

    def build_statistics(self, profiles: Mapping[str, CohortProfiles]) -> PopulationStatistics:
        """Return the cohort's statistics, with the counts and marker means of `profiles`, which is by method."""
        method_profiles = list(profiles.values())
        totals = method_profiles[0].totals
        return replace(
            self.cohort.statistics,
            counts=np.hstack([profile.counts for profile in method_profiles]),
            totals=totals,
            is_resolved=self.cohort.statistics.is_resolved & (totals > 0)[:, None],
            means=np.hstack([profile.summaries[:, :, 0] for profile in method_profiles]),
            variances=np.hstack([profile.variances for profile in method_profiles]),
        )


def score_real_studies(cohort: LabelledCohort, fraction: float, study_count: int) -> list[float]:
    """Return the prediction's AUC in `study_count` shuffles of `cohort`, whose cases retain `fraction` of cells."""
    return [
        score_prediction(cohort.build_statistics(profiles), design, seed)
        for design, profiles, seed in cohort.generate_studies(fraction, study_count)
    ]


def summarise_cluster_aucs(cohort: LabelledCohort, fraction: float, study_count: int) -> dict[str, str]:
    """Summarise HAL-x's AUC tables over `study_count` shuffles of `cohort`, whose cases retain `fraction` of cells."""
    clusters = cohort.populations["halx"]
    markers = cohort.cohort.statistics.markers
    tables = [
        build_auc_tables("halx", profiles["halx"], clusters, markers, [design], FOREST_TREE_COUNT, 4, seed)[0]
        for design, profiles, seed in cohort.generate_studies(fraction, study_count)
    ]
    return {
        "clusters tested": format_mean([table.auc.count() for table in tables]),
        "AUC": format_mean([table.auc.mean() for table in tables]),
        "cell AUC": format_mean([table.cell_auc.mean() for table in tables]),
        "p < 0.05": format_mean([(table.p_value.dropna() < 0.05).mean() for table in tables]),
        "any finding": format_mean([float((table.finding == "yes").any()) for table in tables]),
    }


def format_mean(scores: Sequence[float]) -> str:
    """Format the mean of `scores` with its standard error, and the count of any NaN."""
    series = pd.Series(scores)
    suffix = f" ({series.isna().sum()} without a result)" if series.hasnans else ""
    return f"{series.mean():.3f} ± {series.sem():.3f}{suffix}"


def main() -> None:
    """Print the prediction scores and the clusters' AUCs for each of `RETAINED_FRACTIONS`."""
    with open_work_directory() as directory:
        cohorts = {name: LabelledCohort.from_run(directory, name) for name in ("krieg", "bcrxl")}
    rows = []
    for fraction in RETAINED_FRACTIONS:
        scores = {name: score_real_studies(cohort, fraction, STUDY_COUNT) for name, cohort in cohorts.items()}
        for name, survival in {"simulated": False, "simulated survival": True}.items():
            scores[name] = [score_simulated_study(fraction, seed, survival) for seed in range(STUDY_COUNT)]
        rows.append({"retained": fraction} | {name: format_mean(values) for name, values in scores.items()})
    print_records(f"Prediction with no effect, {STUDY_COUNT} studies an entry", rows)
    print_records(
        f"auc.tsv of krieg with no effect, {FOREST_STUDY_COUNT} studies a row",
        [
            {"retained": fraction} | summarise_cluster_aucs(cohorts["krieg"], fraction, FOREST_STUDY_COUNT)
            for fraction in RETAINED_FRACTIONS
        ],
    )


if __name__ == "__main__":
    main()
