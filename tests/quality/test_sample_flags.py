"""Sample flags, the samples' MDS and the pre-gate tests, on simulated faults and on a real cohort."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from halx.cli.drafting.project import draft_project
from halx.cohort.panel import read_panel
from halx.cohort.sample_sheet import read_samples
from halx.io.tables import read_result, write_table
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from halx.quality.sample_flags import (
    QUANTILE_LEVELS,
    compute_marker_ranges,
    compute_sample_distances,
    compute_sample_mds,
    find_flag_reasons,
)
from halx.quality.warnings import write_pregate_tests

MARKERS = [f"M{index}" for index in range(9)]


def simulate_cohort(seed, sample_count=12):
    """Return values (samples, cells, markers), with a random gain and positive fraction by sample and marker."""
    rng = np.random.default_rng(seed)
    parameter_shape = (sample_count, 1, len(MARKERS))
    is_positive = rng.random((sample_count, 2000, len(MARKERS))) < rng.uniform(0.1, 0.5, parameter_shape)
    gains = rng.normal(1, 0.04, parameter_shape)
    return np.abs(rng.normal(4 * is_positive * gains, 0.3))


def compute_sample_quantiles(cells_by_sample):
    """Return the quantiles (samples, QUANTILE_LEVELS, markers) of `cells_by_sample`."""
    return np.array([np.quantile(cells, QUANTILE_LEVELS, axis=0) for cells in cells_by_sample])


def flag_samples(cells_by_sample, cell_counts=None, markers=MARKERS):
    """Return the joined reasons of the flagged samples, by index. `cell_counts` overrides the samples' sizes."""
    cell_counts = np.array(cell_counts or [len(cells) for cells in cells_by_sample])
    batches = [""] * len(cells_by_sample)
    reasons = find_flag_reasons(compute_sample_quantiles(cells_by_sample), cell_counts, markers, batches)
    return {
        index: "; ".join(sample_reasons) for index, sample_reasons in enumerate(reasons) if sample_reasons
    }


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_differences_between_subjects_raise_no_flag(seed):
    assert flag_samples(simulate_cohort(seed)) == {}


def test_each_fault_is_reported_for_the_sample_that_has_it():
    cells = simulate_cohort(0, sample_count=20)
    cells[1] += 1.5
    cells[2, :, 4] = cells[2, :, 4].clip(0, 0.4)
    assert flag_samples(cells, cell_counts=[40] + [2000] * 19) == {
        0: "too few cells",
        1: "raised background in 9 of 9 markers",
        2: "missing or failed stain: M4",
    }


def test_the_leukaemia_cohorts_four_aberrant_samples_are_flagged(data, tmp_path):
    draft_project(data / "ball", tmp_path)
    samples = read_samples(data / "ball" / "samples.tsv")
    preparation = Preparation.from_config(read_panel(tmp_path / "panel.tsv"), {})
    cells_by_sample = [SampleCells(sample.file, preparation).read_cells() for sample in samples]
    reasons = flag_samples(cells_by_sample, markers=[marker.name for marker in preparation.markers])
    flagged_names = {samples[index].name for index in reasons}
    assert flagged_names >= {"UPN10", "UPN22", "UPN35", "UPN45"}
    assert len(flagged_names) <= 6


def test_distances_match_scipy_and_the_mds_matches_scikit_learns_pca():
    quantiles = compute_sample_quantiles(simulate_cohort(0))
    features = (quantiles / compute_marker_ranges(quantiles)).reshape(12, -1) / np.sqrt(quantiles[0].size)
    np.testing.assert_allclose(compute_sample_distances(quantiles), squareform(pdist(features)), atol=1e-3)
    expected_coordinates = PCA(2).fit_transform(features)
    np.testing.assert_allclose(np.abs(compute_sample_mds(quantiles)), np.abs(expected_coordinates), atol=1e-9)


def test_a_pregate_that_removes_more_from_one_group_is_significant_and_the_next_gate_is_not(tmp_path):
    rng = np.random.default_rng(0)
    sheet = [{"sample": f"s{index}", "group": "ab"[index % 2]} for index in range(12)]
    samples = [row["sample"] for row in sheet]
    removed_by_cd45 = rng.binomial(10_000, np.tile([0.3, 0.02], 6) * rng.lognormal(0, 0.1, 12))
    removed_by_dead = rng.binomial(10_000 - removed_by_cd45, 0.1)
    events = tmp_path / "events.tsv"
    write_table(events, {"sample": samples, "events": [10_000] * 12})
    pregates = tmp_path / "pregates.tsv"
    pregate_columns = {
        "sample": samples * 2,
        "gate": np.repeat(["cd45", "dead"], 12),
        "removed": np.append(removed_by_cd45, removed_by_dead),
    }
    write_table(pregates, pd.DataFrame(pregate_columns))

    output = tmp_path / "pregate_tests.tsv"
    write_pregate_tests(events, pregates, sheet, {"column": "group", "case": "a", "control": "b"}, output)
    tests = read_result(output).set_index("gate")
    assert tests.q_value.lt(0.05).to_dict() == {"cd45": True, "dead": False}
    assert tests.case_mean.tolist() == pytest.approx([0.3, 0.1], abs=0.02)
