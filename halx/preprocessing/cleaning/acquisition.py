"""Detection of unstable segments of an acquisition: clogs, bubbles and drift.

The run is segmented wherever the events' mean changes by more than chance, in all channels jointly. Segments whose
mean is far from the run's baseline are then removed, with those in which the event rate rises or falls sharply.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from halx.preprocessing.transforms import compute_arcsinh

type SignalReader = Callable[[IndexArray], Float32Array]  # from sorted rows to their events × channels

MIN_EVENTS_PER_BIN = 16
MAX_EVENTS_READ_PER_BIN = 100
MIN_BINS = 12
MAX_BINS = 600
MAX_RUNS = 50
# The largest distance of a channel from its baseline, in standard deviations of single events, above which these
# are removed: any segment, a short one that begins and ends abruptly, and a short one on a ramp to a large shift.
UNSTABLE_SHIFT_SD = 0.6
ABRUPT_SHIFT_SD = 0.35
RAMP_SHIFT_SD = 0.15
MIN_CHANNEL_SD = 0.2  # on the arcsinh scale: a fifth of the signal
MAX_RATE_FOLD_CHANGE = 5
RATE_WINDOW_EVENTS = 100  # on each side of a bin
MIN_STABLE_FRACTION = 0.4  # below this, the run has no baseline


def compute_acquisition_order(times: np.ndarray) -> IndexArray | None:
    """Return the permutation that sorts the events by `times`, or None if they are in acquisition order.

    A clock that wraps round or restarts decreases only rarely, and counts as in order.
    """
    return np.argsort(times, kind="stable") if np.mean(times[1:] < times[:-1]) > 0.01 else None


def find_stable_events(times: np.ndarray, read_signals: SignalReader) -> BoolArray | None:
    """Return the mask of events to retain, or None if no run is stable.

    `times` has each event's clock value, and `read_signals` returns the untransformed channels of sorted rows.
    Where the clock restarts, the file concatenates runs or is sorted by population; each is evaluated separately.
    """
    run_starts = np.append(0, np.flatnonzero(np.diff(times) < -0.1 * np.ptp(times)) + 1)
    if len(run_starts) > MAX_RUNS or compute_acquisition_order(times) is not None:
        run_starts = run_starts[:1]
    retained_mask = np.ones(len(times), bool)
    has_stable_run = False
    for start, end in pairwise([*run_starts, len(times)]):
        max_bins = max(MAX_BINS * (end - start) // len(times), MAX_BINS // 10)
        run_mask = _find_stable_events_in_run(times[start:end], start, read_signals, max_bins)
        if run_mask is not None:
            retained_mask[start:end] = run_mask
            has_stable_run = True
    return retained_mask if has_stable_run else None


def _find_stable_events_in_run(
    times: np.ndarray, first_row: int, read_signals: SignalReader, max_bins: int
) -> BoolArray | None:
    """Return the mask of events to retain in the run that starts at `first_row`, or None if it has no baseline."""
    bin_count = min(len(times) // MIN_EVENTS_PER_BIN, max_bins)
    if bin_count < MIN_BINS or np.ptp(times) == 0:
        return np.ones(len(times), bool)
    bin_edges = np.linspace(0, len(times), bin_count + 1).astype(np.intp)
    bin_sizes = np.diff(bin_edges)
    events_per_bin = min(len(times) // bin_count, MAX_EVENTS_READ_PER_BIN)
    offsets_in_bin = np.arange(events_per_bin) * bin_sizes[:, None] // events_per_bin
    rows = (bin_edges[:-1, None] + offsets_in_bin).ravel()
    order = compute_acquisition_order(times)
    if order is None:
        signals = read_signals(first_row + rows)
    else:
        sorted_rows, inverse_indices = np.unique(order[rows], return_inverse=True)
        signals = read_signals(first_row + sorted_rows)[inverse_indices]
        times = times[order]

    is_unstable = _find_shifted_bins(signals, events_per_bin) | _find_abnormal_rate_bins(times, bin_edges)
    is_unstable = (
        np.convolve(is_unstable, np.ones(3), "same") > 0
    )  # a fault begins and ends in the adjacent bins
    if is_unstable.mean() > 1 - MIN_STABLE_FRACTION:
        return None
    retained_mask = np.repeat(~is_unstable, bin_sizes)
    if order is not None:
        retained_mask[order] = retained_mask.copy()
    return retained_mask


def _standardise_signals(signals: Float32Array) -> tuple[Float32Array, Float64Array]:
    """Return standardised arcsinh `signals`, with their mean as a last column, and a matrix that whitens those.

    The covariance is estimated from differences of consecutive events, so that a slow change cannot inflate it.
    """
    subsample = signals[:: len(signals) // 2000 + 1]
    cofactors = np.maximum(np.quantile(np.abs(subsample), 0.9, axis=0), 1e-9) / 10
    values = compute_arcsinh(signals / cofactors.astype(np.float32))
    values = np.column_stack([values, values.mean(axis=1)])  # a clog dims every marker a little
    differences = np.diff(values, axis=0)[:: len(values) // 10_000 + 1]
    covariance = np.atleast_2d(differences.T @ differences).astype(float) / (2 * len(differences))
    covariance += 1e-9 * np.eye(values.shape[1])
    # A channel with only background, or beads, is so narrow that a harmless change would be significant.
    standard_deviations = np.sqrt(np.maximum(covariance.diagonal(), MIN_CHANNEL_SD**2))
    # A loss in every channel at once is never biological, so the mean's scale is capped.
    standard_deviations[-1] = min(standard_deviations[-1], 2 * MIN_CHANNEL_SD)
    eigenvalues, eigenvectors = np.linalg.eigh(
        covariance / np.outer(standard_deviations, standard_deviations)
    )
    z_scores = ((values - values.mean(axis=0)) / standard_deviations.astype(np.float32)).clip(-5, 5)
    return z_scores, eigenvectors / np.sqrt(np.maximum(eigenvalues, 0.05))


def _find_segment_edges(bin_means: Float64Array, events_per_bin: int) -> IndexArray:
    """Return the bin indices that bound segments of constant mean, by optimal partitioning.

    `bin_means` is bins × whitened channels, each the mean of `events_per_bin` events.
    """
    bin_count, channel_count = bin_means.shape
    # The gain that chance alone gives a change in all the channels, at the best of the bins.
    penalty = channel_count + 2 * np.sqrt(channel_count * np.log(bin_count)) + 2 * np.log(bin_count)
    cumulative_sums = np.vstack([np.zeros(channel_count), bin_means.cumsum(axis=0)])
    squared_norms = np.square(cumulative_sums).sum(axis=1)
    # These three matrices are indexed by a segment's [end, start].
    squared_sums = squared_norms[:, None] + squared_norms - 2 * cumulative_sums @ cumulative_sums.T
    lengths = np.arange(bin_count + 1)[:, None] - np.arange(bin_count + 1)
    gains = events_per_bin * squared_sums / np.maximum(lengths, 1)

    best_scores = np.zeros(bin_count + 1)
    best_starts = np.zeros(bin_count + 1, int)
    for end in range(1, bin_count + 1):
        scores = best_scores[:end] + gains[end, :end]
        best_starts[end] = scores.argmax()
        best_scores[end] = scores[best_starts[end]] - penalty
    edges = [bin_count]
    while edges[-1]:
        edges.append(best_starts[edges[-1]])
    return np.array(edges[::-1])


def _find_shifted_bins(signals: Float32Array, events_per_bin: int) -> BoolArray:
    """Return which bins, of `events_per_bin` consecutive rows of `signals`, are in a segment with a shifted mean."""
    z_scores, whitening = _standardise_signals(signals)
    bin_means = z_scores.reshape(-1, events_per_bin, z_scores.shape[1]).mean(axis=1, dtype=float)
    edges = _find_segment_edges(bin_means @ whitening, events_per_bin)
    lengths = np.diff(edges)
    segment_means = np.add.reduceat(bin_means, edges[:-1]) / lengths[:, None]
    standard_errors = z_scores.std(axis=0).clip(1) / np.sqrt(events_per_bin * lengths)[:, None]
    pairwise_distances = np.abs(segment_means[:, None] - segment_means).sum(axis=2)
    baseline = segment_means[(pairwise_distances @ lengths).argmin()]  # the medoid, weighted by length
    shifts = (np.abs(segment_means - baseline) - standard_errors).max(axis=1)
    is_short = lengths < len(bin_means) / 5

    # Slow drift is harmless. A segment that differs from both its neighbours in the same direction is a fault.
    above_previous = segment_means - np.vstack([baseline, segment_means[:-1]])
    above_next = segment_means - np.vstack([segment_means[1:], baseline])
    smaller_steps = np.minimum(np.abs(above_previous), np.abs(above_next)) - standard_errors
    jumps = np.where(above_previous * above_next > 0, smaller_steps, 0).max(axis=1)
    is_abrupt = is_short & (np.minimum(jumps, shifts) > ABRUPT_SHIFT_SD)

    # A ramp extends from a large shift through the adjacent short segments.
    is_on_ramp = shifts > 1.5 * UNSTABLE_SHIFT_SD
    for _ in range(len(lengths)):
        is_next_to_ramp = np.convolve(is_on_ramp, np.ones(3))[1:-1] > 0
        is_on_ramp |= is_short & (shifts > RAMP_SHIFT_SD) & is_next_to_ramp
    is_shifted = np.repeat(is_on_ramp | (shifts > UNSTABLE_SHIFT_SD) | is_abrupt, lengths)
    # A ramp begins before it is detectable, by about half the length of its first detected segment.
    for segment in np.flatnonzero(is_on_ramp & (shifts < UNSTABLE_SHIFT_SD)):
        margin = lengths[segment] // 2
        is_shifted[max(edges[segment] - margin, 0) : edges[segment + 1] + margin] = True
    return is_shifted


def _find_abnormal_rate_bins(times: np.ndarray, bin_edges: IndexArray) -> BoolArray:
    """Return which bins have an event rate more than MAX_RATE_FOLD_CHANGE from that of the median bin.

    Durations are smoothed by a running median, which ignores a pause during which nothing was recorded.
    """
    half_window = max(2, RATE_WINDOW_EVENTS // int(bin_edges[1]))
    end_times = times[np.minimum(bin_edges[1:], len(times) - 1)]
    durations = np.abs(end_times - times[bin_edges[:-1]]).astype(float)
    windows = sliding_window_view(np.pad(durations, half_window, "reflect"), 2 * half_window + 1)
    smoothed_durations = np.median(windows, axis=1)
    median_duration = np.median(durations)
    clock_steps = np.abs(np.diff(times[:10_000]))
    # A coarse clock cannot measure a bin's duration.
    if (
        not clock_steps.any()
        or median_duration < 2 * MAX_RATE_FOLD_CHANGE * clock_steps[clock_steps > 0].min()
    ):
        return np.zeros(len(durations), bool)
    is_slow = smoothed_durations > MAX_RATE_FOLD_CHANGE * median_duration
    is_fast = smoothed_durations < median_duration / MAX_RATE_FOLD_CHANGE
    return is_slow | is_fast
