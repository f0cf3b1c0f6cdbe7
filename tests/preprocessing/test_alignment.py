import json

import numpy as np
import pytest

from halx.errors import HalxError
from halx.preprocessing.alignment.fit import fit_alignment
from halx.preprocessing.alignment.model import Alignment

MARKERS = ["counts", "fluorescence", "constant"]
LINEAGE_MARKERS = ["x", "y", "z"]


def simulate_batch(gain, seed, positive_fraction=0.4, cell_count=20_000):
    """Return transformed cells × MARKERS from an instrument with `gain`, and the mask of the positive cells."""
    rng = np.random.default_rng(seed)
    is_positive = rng.random(cell_count) < positive_fraction
    counts = rng.poisson(gain * np.where(is_positive, 100, 0.5) * rng.lognormal(0, 0.4, cell_count))
    ion_signal = np.arcsinh(np.maximum(counts - rng.random(cell_count), 0) / 5)
    fluorescence = rng.normal(3 * is_positive + np.log(gain), 0.5)
    return np.column_stack([ion_signal, fluorescence, np.zeros(cell_count)]).astype(np.float32), is_positive


def fit_batches(saved_alignment=None, **cells_by_batch):
    """Fit an alignment to `cells_by_batch`, with the two varying markers as guides."""
    return fit_alignment(cells_by_batch, MARKERS, MARKERS[:2], 0, saved_alignment)


@pytest.fixture(scope="module")
def alignment():
    """An alignment of a dim batch and a bright one, whose gains have a geometric mean of 1."""
    return fit_batches(dim=simulate_batch(0.6, 0)[0], bright=simulate_batch(1 / 0.6, 1)[0])


def test_populations_are_aligned_to_the_mean_of_the_batches(alignment):
    expected_cells, is_positive = simulate_batch(1, 2)
    for batch, gain in (("dim", 0.6), ("bright", 1 / 0.6)):
        aligned = alignment.align_cells(simulate_batch(gain, 2)[0], batch, MARKERS)
        for population in (is_positive, ~is_positive):
            assert aligned[population].mean(axis=0) == pytest.approx(
                expected_cells[population].mean(axis=0), abs=0.05
            )


def test_zeros_stay_zero_and_nothing_moves_far_beyond_the_references(alignment):
    ramp = np.tile(np.arange(-1000, 2000, dtype=np.float32)[:, None] / 100, 3)
    aligned = alignment.align_cells(ramp, "dim", MARKERS)
    assert aligned[1000, [0, 2]].tolist() == [0, 0]
    assert (np.diff(aligned, axis=0) > 0).all()
    assert np.array_equal(aligned[np.abs(ramp) > 8], ramp[np.abs(ramp) > 8])


def test_a_difference_in_proportions_does_not_move_cells_across_the_valley():
    few_positives, is_positive = simulate_batch(1, 0, positive_fraction=0.3)
    many_positives, _ = simulate_batch(1, 1, positive_fraction=0.4)
    aligned = fit_batches(few_positives=few_positives, many_positives=many_positives).align_cells(
        few_positives, "few_positives", MARKERS
    )
    assert ((aligned[:, 0] > 1.8) == is_positive).mean() > 0.999


def test_a_stored_alignment_gives_the_same_values_for_any_rows_and_marker_order(alignment):
    cells = simulate_batch(0.6, 3)[0]
    stored = Alignment.from_dict(json.loads(json.dumps(alignment.to_dict())))
    aligned_subset = stored.align_cells(cells[777:5000, [1, 0]], "dim", ["fluorescence", "counts"])
    assert np.array_equal(aligned_subset, alignment.align_cells(cells, "dim", MARKERS)[777:5000, [1, 0]])


def test_a_new_batch_is_aligned_to_the_stored_target(alignment):
    cells, is_positive = simulate_batch(3, 4)
    expected_cells, _ = simulate_batch(1, 4)
    aligned = fit_batches(saved_alignment=alignment, new=cells).align_cells(cells, "new", MARKERS)
    assert aligned[is_positive].mean(axis=0) == pytest.approx(
        expected_cells[is_positive].mean(axis=0), abs=0.05
    )


def simulate_lineages(seed, fractions, shifts=0):
    """Return cells × LINEAGE_MARKERS and their lineages. Lineage k is bright in marker k, plus `shifts[k]`."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, 20_000, p=fractions)
    means = (5 * np.eye(3) + shifts)[labels]
    return np.float32(means + rng.normal(0, 0.4, means.shape)), labels


def test_opposite_shifts_of_one_marker_in_two_populations_are_both_removed():
    shifts = np.array([[0, 0, 0.8], [0, -1, -0.8], [0.5, 0, 0]])
    batches = {
        "a": simulate_lineages(0, [0.6, 0.05, 0.35]),
        "b": simulate_lineages(1, [0.3, 0.15, 0.55], shifts),
    }
    fitted = fit_alignment(
        {batch: cells for batch, (cells, _) in batches.items()}, LINEAGE_MARKERS, LINEAGE_MARKERS
    )
    for batch, (cells, labels) in batches.items():
        aligned = fitted.align_cells(cells, batch, LINEAGE_MARKERS)
        means = [aligned[labels == lineage].mean(axis=0) for lineage in range(3)]
        np.testing.assert_allclose(means, 5 * np.eye(3) + shifts / 2, atol=0.12)


@pytest.mark.parametrize("fraction", [0.05, 0.3, 0.6])
def test_a_population_that_one_batch_lacks_is_neither_invented_nor_erased(fraction):
    other_fraction = (1 - fraction) / 2
    batches = {
        "has": simulate_lineages(0, [other_fraction, other_fraction, fraction]),
        "lacks": simulate_lineages(1, [0.5, 0.5, 0], 0.3),
    }
    fitted = fit_alignment(
        {batch: cells for batch, (cells, _) in batches.items()}, LINEAGE_MARKERS, LINEAGE_MARKERS
    )
    for batch, (cells, labels) in batches.items():
        aligned = fitted.align_cells(cells, batch, LINEAGE_MARKERS)
        assert np.array_equal(aligned[:, 2] > 2.5, labels == 2)
        assert np.abs(aligned - cells).mean(axis=0).max() < 0.3


def test_a_format_1_alignment_applies_as_it_did_and_takes_a_new_batch():
    target = np.quantile(simulate_batch(1, 0)[0][:, 1:2], (np.arange(250) + 0.5) / 250, axis=0)
    stored = {
        "batches": ["a"],
        "markers": ["y"],
        "spans": [[[0, 2]]],
        "values": [[[1, 3, 3.5]]],
        "target": target.tolist(),
    }
    saved_alignment = Alignment.from_dict(stored)
    aligned = saved_alignment.align_cells(np.float32([[-1], [0.5], [1.5], [4]]), "a", ["y"])
    assert aligned.ravel().tolist() == [-1, 2, 3.25, 4.5]
    cells, is_positive = simulate_batch(2, 1)
    fitted = fit_alignment({"new": cells[:, 1:2]}, ["y"], ["y"], 0, saved_alignment)
    aligned = fitted.align_cells(cells[:, 1:2], "new", ["y"])
    assert [aligned[~is_positive].mean(), aligned[is_positive].mean()] == pytest.approx([0, 3], abs=0.05)


def test_an_unknown_batch_is_rejected(alignment):
    with pytest.raises(HalxError, match=r'no alignment for batch "brigt".*Closest: "bright"'):
        alignment.align_cells(np.zeros((1, 3), np.float32), "brigt", MARKERS)


def test_a_marker_added_since_the_fit_is_unchanged(alignment):
    cells = simulate_batch(0.6, 3)[0]
    assert alignment.get_required_markers(["pS6", "counts"]) == ["pS6", "counts", "fluorescence"]
    aligned = alignment.align_cells(cells[:, [1, 0, 1]], "dim", ["pS6", "counts"])
    assert np.array_equal(aligned[:, 0], cells[:, 1])
    assert np.array_equal(aligned[:, 1], alignment.align_cells(cells, "dim", MARKERS)[:, 0])
