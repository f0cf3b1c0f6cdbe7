"""Simulated acquisition faults, injected into events for the `time` pre-gate to detect."""

from math import ceil

import numpy as np

from halx.numerics.arrays import BoolArray

# The fraction of the events that each fault affects.
FAULT_FRACTIONS = {"clog": 0.08, "bubble": 0.02, "laser": 0.08, "drift": 0.2, "step": 0.25}
FAULTS = tuple(FAULT_FRACTIONS)


def inject_fault(
    fault: str, events: np.ndarray, times: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, BoolArray]:
    """Return copies of `events` and `times` with one `fault`, and the mask of the affected events.

    `events` is events × channels, in order of `times`.
    """
    event_count, channel_count = events.shape
    events = events.copy()
    intervals = np.diff(times, prepend=times[0])
    length = int(event_count * FAULT_FRACTIONS[fault])
    if fault in ("drift", "step"):
        start = event_count - length
    else:
        margin = event_count // 10
        start = int(rng.integers(margin, event_count - margin - length))
    rows = slice(start, start + length)
    match fault:
        case "clog":  # The stream slows down and leaves the focus.
            events[rows] *= 0.6 * rng.lognormal(0, 0.2, (length, 1))
            intervals[rows] *= 3
        case "bubble":  # A burst of events with little signal.
            events[rows] *= rng.uniform(0, 0.5, (length, 1))
            intervals[rows] /= 5
        case "laser":  # A third of the channels lose their signal.
            channels = rng.permutation(channel_count)[: ceil(channel_count / 3)]
            events[rows, channels] *= 0.1
        case "drift":
            events[rows] *= np.linspace(1, 0.4, length)[:, None]
        case "step":
            events[rows] *= 0.5
    is_affected = np.zeros(event_count, bool)
    is_affected[rows] = True
    return events, intervals.cumsum(), is_affected
