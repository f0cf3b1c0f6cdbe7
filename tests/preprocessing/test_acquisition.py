import numpy as np
import pytest

from halx.preprocessing.cleaning.acquisition import find_stable_events
from tests.support.acquisition_faults import FAULTS, inject_fault


def simulate_steady_run(rng, event_count=40_000):
    """Return the signals (events × 6), times and population indices of a run with no fault."""
    populations = rng.integers(3, size=event_count)
    means = 50 + 5000 * np.eye(3, 6)[populations] + 800 * (np.arange(6) > 2)
    signals = means * rng.lognormal(0, 0.25, means.shape)
    times = rng.exponential(1, event_count).cumsum()
    return signals.astype(np.float32), times, populations


@pytest.mark.parametrize("seed", range(5))
def test_a_steady_run_loses_nothing_even_sorted_by_population_or_shuffled(seed):
    rng = np.random.default_rng(seed)
    signals, times, populations = simulate_steady_run(rng)
    for order in (slice(None), np.argsort(populations, kind="stable"), rng.permutation(len(times))):
        assert find_stable_events(times[order], signals[order].__getitem__).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_an_injected_fault_is_removed_and_other_events_are_retained(fault):
    rng = np.random.default_rng(0)
    signals, times, _ = simulate_steady_run(rng)
    signals, times, is_faulty = inject_fault(fault, signals, times, rng)
    retained_mask = find_stable_events(times, signals.__getitem__)
    assert retained_mask[is_faulty].mean() < (0.25 if fault == "drift" else 0.02)
    assert retained_mask[~is_faulty].mean() > 0.97
