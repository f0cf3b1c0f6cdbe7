"""Draft the `compensation` setting from the files' spillover matrices and values."""

from collections.abc import Sequence

import numpy as np

from halx.cli.drafting.event_samples import FileSubsample, is_compensated_export
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.spillover import has_spillover_matrix, parse_header_spillover
from halx.errors import HalxError
from halx.io.formats import EventFileHeader
from halx.numerics.arrays import Float64Array
from halx.preprocessing.compensation import compensate_events
from halx.preprocessing.value_scales import MAX_TRANSFORMED_VALUE

# The range of observed over expected spillover that indicates uncompensated values.
MIN_SPILLOVER_RATIO = 0.4
MAX_SPILLOVER_RATIO = 1.5
# A pair of channels is only measured with this many bright events, and a coefficient above this.
MIN_BRIGHT_EVENTS = 10
MIN_COEFFICIENT = 0.02


def draft_compensation(
    headers: Sequence[EventFileHeader], subsamples: Sequence[FileSubsample]
) -> tuple[str | None, str]:
    """Return the `compensation` setting for the files of `headers`, and the reason for it.

    The setting is "file", "none", or None if the values in `subsamples` do not determine it.
    """
    raw_headers = [header for header in headers if not is_compensated_export(header)]
    if not any(map(has_spillover_matrix, raw_headers)):
        return "none", "No file has a spillover matrix that would change its values."
    values_and_matrices = []
    try:
        for header in raw_headers:
            spillover = parse_header_spillover(header)
            if not spillover:
                return None, "Some files have a spillover matrix, and some have none."
            spillover.find_columns(get_channel_index(header))
        for subsample in subsamples:
            if pending := subsample.get_pending_spillover():
                values_and_matrices.append((subsample.values[:, pending.columns], pending.matrix))
    except HalxError as error:
        return None, f"In {header.path.name}, {error}."
    if len(raw_headers) < len(headers) or raw_headers[0].is_uncompensated:
        return "file", "The files that are not marked as compensated hold the values as they were measured."
    if not values_and_matrices:
        return None, "Some files have a spillover matrix, and the values do not show whether it was applied."
    if all(values.max() < MAX_TRANSFORMED_VALUE for values, _ in values_and_matrices):
        return "none", "The values are transformed already, and compensation comes before that."
    ratios = np.concatenate(
        [_measure_spillover_ratios(values, matrix) for values, matrix in values_and_matrices]
    )
    if (ratios < MIN_SPILLOVER_RATIO).any():
        return None, "The values show less spillover than the files' matrix, so it may have been applied."
    if (ratios < MAX_SPILLOVER_RATIO).any():
        return "file", "The values show the spillover that the files' matrix describes."
    return None, "The files have a spillover matrix, and the values do not show whether it was applied."


def _measure_spillover_ratios(values: Float64Array, matrix: Float64Array) -> Float64Array:
    """Return observed over expected spillover, for each pair of channels in which `matrix` predicts a clear signal.

    `values` is (events, channels), and `matrix` (channels, channels). Before compensation, events that are bright
    in a dye show at least its spillover; afterwards, those that are negative in the other channel show none.
    """
    ratios: list[float] = []
    noise_levels = np.maximum(np.abs(np.quantile(values, [0.02, 0.25], axis=0)).max(axis=0), 1)
    for source, coefficients in enumerate(matrix):
        bright_events = values[values[:, source] >= np.quantile(values[:, source], 0.95)]
        dye_signal = compensate_events(bright_events, np.linalg.inv(matrix))[:, source]
        # Exclude the events that are bright only because another dye spills into this channel.
        is_dye_positive = dye_signal > 0.5 * np.abs(bright_events[:, source])
        bright_events = bright_events[is_dye_positive]
        dye_signal = dye_signal[is_dye_positive]
        if len(dye_signal) < MIN_BRIGHT_EVENTS:
            continue
        for target, coefficient in enumerate(coefficients):
            is_above_noise = coefficient * np.median(dye_signal) > 3 * noise_levels[target]
            if target != source and coefficient > MIN_COEFFICIENT and is_above_noise:
                ratios.append(float(np.quantile(bright_events[:, target] / (coefficient * dye_signal), 0.25)))
    return np.array(ratios)
