"""The profiles of samples whose marker values identify each cell."""

import numpy as np
import pytest

from halx.populations.model import Population
from halx.statistics.profiles import CohortProfiles
from halx.statistics.sample_profiling import profile_sample

POPULATIONS = [
    Population(0, "", (0,)),
    Population(1, "", (1,)),
    Population(2, "", (2,)),
    Population(3, "", (0, 1)),
]


def profile_sorted_sample(leaf_sizes):
    """Profile a file with `leaf_sizes` events of leaves -1 to 2, in order. Its markers are the leaf and the row."""
    leaves = np.repeat(np.arange(-1, 3, dtype=np.int16), leaf_sizes)
    cells = np.column_stack([leaves, np.arange(len(leaves))]).astype(np.float32)
    return profile_sample(leaves, cells.__getitem__, POPULATIONS, quota=200, rng=np.random.default_rng(0))


def test_a_small_population_is_summarised_exactly_and_one_below_the_minimum_is_nan():
    profile = profile_sorted_sample([7, 10, 4, 0])
    assert profile.counts.tolist() == [10, 4, 0, 14]
    assert profile.total == 14
    rows = np.arange(7, 17)
    expected = [rows.mean(), *np.quantile(rows, [0.25, 0.5, 0.75], method="median_unbiased")]
    assert profile.summaries[0, :, 1] == pytest.approx(expected)
    assert np.isnan(profile.summaries[1:3]).all()


def test_a_population_is_subsampled_in_proportion_to_its_leaves_and_from_the_whole_file():
    profile = profile_sorted_sample([1000, 18_000, 2000, 50])
    assert profile.summaries[3, 0, 0] == pytest.approx(0.1, abs=0.04)
    assert profile.summaries[0, 0, 1] == pytest.approx(10_000, abs=700)


def test_forest_cells_belong_to_their_population_and_respect_each_samples_quota():
    samples = [profile_sorted_sample([5, 300, 30, 0]), profile_sorted_sample([5, 0, 900, 8])]
    profiles = CohortProfiles.from_samples(samples)
    expected_sizes = [[200, 0], [30, 200], [0, 8], [200, 200]]
    for index, population in enumerate(POPULATIONS):
        cells, sample_indices = profiles.get_forest_cells(index)
        assert set(cells[:, 0]) == set(population.leaves)
        assert np.bincount(sample_indices, minlength=2).tolist() == expected_sizes[index]
