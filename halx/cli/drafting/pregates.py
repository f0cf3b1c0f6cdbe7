"""Draft the pre-gates that the channels support. None uses a lineage marker, which a leukaemia may lack."""

from collections.abc import Iterable, Sequence

import numpy as np

from halx.cli.drafting.event_samples import select_evenly_spaced
from halx.cohort.channel_kinds import find_columns_by_kind, has_metal_channels
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.io.formats import EventFileHeader
from halx.numerics.arrays import Float64Array
from halx.preprocessing.cleaning.pregating import apply_pregates, fit_pregates
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells

MASS_CYTOMETRY_GATES = ("time", "beads", "dead", "singlets")
FLOW_CYTOMETRY_GATES = ("time", "saturated", "debris", "singlets", "dead")
PREGATE_DESCRIPTIONS = {
    "time": "clogs, bubbles and drift",
    "saturated": "events off the top of a marker's scale",
    "beads": "calibration beads, and cells stuck to them",
    "debris": "events smaller than the smallest cells",
    "dead": "cells that took up the viability stain",
    "singlets": "doublets, by the shape of their pulse",
}
# A gate that removes a larger fraction of the median file is removing valid cells, or reads the wrong channels.
MAX_REMOVED_FRACTION = {"time": 0.2, "saturated": 0.02, "singlets": 0.35}
MAX_TRIAL_EVENTS = 2_000_000  # larger files are not read for a draft


def draft_pregates(
    headers: Sequence[EventFileHeader], markers: Sequence[Marker], compensation: str | None
) -> dict[str, str]:
    """Return each gate whose channels are in all `headers`, with the reason to disable it or else "".

    The gates are tried on a few files, prepared with the drafted `markers` and `compensation`.
    """
    active_markers = [marker for marker in markers if marker.role != "ignore"]
    if not active_markers or any(marker.transform == "none" for marker in active_markers):
        return {}

    def build_preparation(gates: Sequence[str]) -> Preparation:
        """Return the drafted preparation with the pre-gates `gates`."""
        return Preparation.from_config(
            markers, {"pregates": list(gates), "compensation": compensation or "none"}
        )

    header_by_index = {get_channel_index(header): header for header in headers}
    is_flow_cytometry = any(
        find_columns_by_kind(index, "scatter") and not has_metal_channels(index) for index in header_by_index
    )
    gates = [
        gate
        for gate in (FLOW_CYTOMETRY_GATES if is_flow_cytometry else MASS_CYTOMETRY_GATES)
        if _has_required_channels(header_by_index.values(), build_preparation([gate]))
    ]
    if not gates:
        return {}
    try:
        removed_fractions = _measure_removed_fractions(headers, build_preparation(gates))
    except HalxError:  # the run will report the invalid values
        removed_fractions = np.zeros(len(gates))
    return {
        gate: f"it would remove {fraction:.0%} of a typical file"
        if fraction > MAX_REMOVED_FRACTION.get(gate, 1)
        else ""
        for gate, fraction in zip(gates, removed_fractions, strict=True)
    }


def _has_required_channels(headers: Iterable[EventFileHeader], preparation: Preparation) -> bool:
    """Return whether `preparation` finds all of its columns in each of `headers`."""
    return not any(problems for _, problems in map(preparation.locate_columns, headers))


def _measure_removed_fractions(headers: Sequence[EventFileHeader], preparation: Preparation) -> Float64Array:
    """Return the median fraction of events that each pre-gate of `preparation` removes, over a few of `headers`."""
    samples = [SampleCells(header.path, preparation) for header in select_evenly_spaced(headers)]
    samples = [cells for cells in samples if cells.n_events <= MAX_TRIAL_EVENTS]
    if not samples:
        return np.zeros(len(preparation.pregates))
    fitted_gates = fit_pregates(samples)
    fractions = [
        [loss.removed / cells.n_events for loss in apply_pregates(cells, fitted_gates).losses]
        for cells in samples
    ]
    return np.median(fractions, axis=0)
