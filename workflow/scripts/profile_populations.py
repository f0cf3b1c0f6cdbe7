"""The only step of a comparison that reads cells. It uses no groups, so editing them never reruns it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from halx.io.archive import write_archive
from halx.numerics.sampling import create_sample_rng
from halx.numerics.threads import get_thread_count
from halx.pipeline.job import run_job
from halx.populations.store import read_leaves, read_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.statistics.profiles import CohortProfiles, SampleProfile, compute_forest_quota
from halx.statistics.sample_profiling import profile_sample


def profile_populations(
    cells: CellFiles,
    labels: Path,
    populations: Path,
    method: str,
    forest_cells: int,
    seed: int,
    profiles: Path,
) -> None:
    """Write to `profiles` the marker summaries of each sample of `cells` in each of the `populations` of `method`.

    `labels` is the directory of the cells' leaves. About `forest_cells` cells of each population, sampled with
    `seed`, are stored for the random forests.
    """
    cohort = CohortCells(cells)
    distinct_populations = read_populations(populations).list_distinct()
    quota = compute_forest_quota(forest_cells, len(cohort.sample_names))

    def compute_profile(sample: str) -> SampleProfile:
        """Return the profile of the sample named `sample`."""
        leaves = read_leaves(labels, sample)
        rng = create_sample_rng(seed, f"profile {sample}")
        return profile_sample(leaves, partial(cohort.read_cells, sample), distinct_populations, quota, rng)

    with ThreadPoolExecutor(get_thread_count()) as pool:
        cohort_profiles = CohortProfiles.from_samples(pool.map(compute_profile, cohort.sample_names))
    write_archive(profiles, {"method": method, "markers": cohort.markers}, vars(cohort_profiles))


if __name__ == "__main__":
    run_job(snakemake, profile_populations)
