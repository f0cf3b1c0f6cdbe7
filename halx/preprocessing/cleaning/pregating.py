"""Fitting the pre-gates to a cohort, and applying them to one sample."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from halx.cohort.pregates import LAB_GATE_KEY, GateLoss
from halx.errors import log_warning
from halx.io.event_file import RowSelection
from halx.io.fcs.header import FcsHeader
from halx.numerics.arrays import BoolArray, IndexArray
from halx.numerics.sampling import subsample_rows
from halx.numerics.threads import map_blocks
from halx.preprocessing.cleaning import debris, singlets, stains
from halx.preprocessing.cleaning.acquisition import compute_acquisition_order, find_stable_events
from halx.preprocessing.cleaning.fits import EmptyFit, PregateFit
from halx.preprocessing.cleaning.gate_bounds import (
    ChannelValues,
    Projection,
    SamplePregate,
    build_event_order_axis,
    build_range_gate,
    select_events,
)
from halx.preprocessing.gate_subsamples import GatePlot
from halx.preprocessing.sample_cells import SampleCells
from halx.preprocessing.transforms import compute_arcsinh

if TYPE_CHECKING:
    from halx.preprocessing.gates.membership import SampleGates

MAX_FITTING_EVENTS = 10_000  # of each sample, to fit the cohort's parameters
MAX_ADJUSTMENT_EVENTS = 20_000  # of a sample, to adjust the gates to it
MASK_BLOCK_EVENTS = 2**16
SATURATION_TOLERANCE = 2e-5  # relative to the top of a channel's range
AUXILIARY_ROLES = ("size", "side", "dna")  # pregates.tsv does not list these channels, nor the markers


class _FittedGateType(NamedTuple):
    """The functions of a pre-gate that is fitted to the cohort. Each takes its channel's cofactor last."""

    fit_cohort: Callable[[Sequence[ChannelValues], float], PregateFit]
    build_gate: Callable[[ChannelValues, Any, float], SamplePregate]  # takes what `fit_cohort` returned


FITTED_GATE_TYPES = {
    "beads": _FittedGateType(stains.fit_beads, stains.build_bead_gate),
    "dead": _FittedGateType(stains.fit_viability, stains.build_viability_gate),
    "cd45": _FittedGateType(stains.fit_cd45, stains.build_cd45_gate),
    "debris": _FittedGateType(debris.fit_debris, debris.build_debris_gate),
    "singlets": _FittedGateType(singlets.fit_singlets, singlets.build_singlet_gate),
}


class PregateResult(NamedTuple):
    """The outcome of one sample's pre-gates."""

    retained_mask: BoolArray  # for each event, whether it passes them all
    losses: list[GateLoss]  # for each pre-gate
    gate_plots: list[GatePlot]  # for each pre-gate


def fit_pregates(samples: Iterable[SampleCells]) -> list[PregateFit]:
    """Return each pre-gate's parameters, fitted to the events of `samples` that the previous gates retain."""
    samples = list(samples)
    subsamples, retained_masks = [], []
    for cells in samples:
        rows = subsample_rows(cells.n_events, MAX_FITTING_EVENTS, np.random.default_rng(0))
        subsamples.append(_read_gate_channels(cells, rows))
        retained_masks.append(np.ones(len(rows), bool))

    pregates = samples[0].pregates
    fits: list[PregateFit] = [EmptyFit() for _ in pregates]
    for gate_index in subsamples[0]:
        sample_channels = [subsample[gate_index] for subsample in subsamples]
        parent_channels = list(map(select_events, sample_channels, retained_masks))
        if pregates[gate_index].is_automatic:
            gate_type = FITTED_GATE_TYPES[pregates[gate_index].gate]
            fits[gate_index] = gate_type.fit_cohort(
                parent_channels, _get_gate_cofactor(samples[0], gate_index)
            )
        for sample_index, cells in enumerate(samples):
            gate = _build_sample_gate(cells, gate_index, parent_channels[sample_index], fits[gate_index])
            retained_masks[sample_index] &= gate.compute_mask(sample_channels[sample_index])
    return fits


def apply_pregates(
    cells: SampleCells, fits: Sequence[PregateFit] | None = None, lab_gates: SampleGates | None = None
) -> PregateResult:
    """Apply the pre-gates of `cells` to all its events, in order.

    `fits` is the result of `fit_pregates`; without it, the gates are fitted to this sample alone. `lab_gates` is
    required if one of the lab's gates is a pre-gate.
    """
    if not cells.pregates:
        return PregateResult(np.ones(cells.n_events, bool), [], [])
    if fits is None:
        fits = fit_pregates([cells])
    rows = subsample_rows(cells.n_events, MAX_ADJUSTMENT_EVENTS, np.random.default_rng(0))
    subsample = _read_gate_channels(cells, rows)
    is_in_parent = np.ones(len(rows), bool)
    value_gates: dict[int, SamplePregate] = {}
    masks: dict[int, BoolArray] = {}
    gate_plots = []
    for gate_index in range(len(cells.pregates)):
        if gate_index in subsample:
            channels = subsample[gate_index]
            gate = _build_sample_gate(
                cells, gate_index, select_events(channels, is_in_parent), fits[gate_index]
            )
            value_gates[gate_index] = gate
            is_inside = gate.compute_mask(channels)
            projection = gate.project_events(channels)
            masks[gate_index] = is_inside  # replaced below unless `rows` is the whole file
        else:
            masks[gate_index], projection = _apply_whole_file_gate(cells, gate_index, rows, lab_gates)
            is_inside = masks[gate_index][rows]
        gate_plots.append(GatePlot.from_projection(projection, is_inside, is_in_parent))
        is_in_parent &= is_inside
    if value_gates and len(rows) < cells.n_events:
        masks |= _compute_value_masks(cells, value_gates)

    retained_mask = np.ones(cells.n_events, bool)
    losses = []
    for gate_index, pregate in enumerate(cells.pregates):
        low, high = -math.inf, math.inf
        if gate_index in value_gates:
            low, high = value_gates[gate_index].low, value_gates[gate_index].high
        removed_count = int(np.count_nonzero(retained_mask & ~masks[gate_index]))
        losses.append(
            GateLoss(pregate.title, _format_gate_channels(cells, gate_index), low, high, removed_count)
        )
        retained_mask &= masks[gate_index]
    return PregateResult(retained_mask, losses, gate_plots)


def _read_gate_channels(cells: SampleCells, rows: RowSelection) -> dict[int, ChannelValues]:
    """Return `rows` of the channels of each gate that tests an event's compensated values alone, by gate index."""
    gate_indices = [
        index
        for index, pregate in enumerate(cells.pregates)
        if pregate.gate in FITTED_GATE_TYPES or not pregate.is_automatic
    ]
    columns = tuple(
        dict.fromkeys(column for index in gate_indices for column in cells.gate_columns[index].values())
    )
    values_by_column = dict(zip(columns, cells.read_compensated(rows, columns).T.copy(), strict=True))
    channels_by_gate: dict[int, ChannelValues] = {}
    for index in gate_indices:
        column_by_role = cells.gate_columns[index]
        channels_by_gate[index] = {role: values_by_column[column] for role, column in column_by_role.items()}
    return channels_by_gate


def _get_gate_cofactor(cells: SampleCells, gate_index: int) -> float:
    """Return the cofactor of the first channel of the pre-gate at `gate_index`."""
    return cells.get_channel_cofactor(next(iter(cells.gate_columns[gate_index].values())))


def _get_axis_title(cells: SampleCells, column: int) -> str:
    """Return the marker name of `column` in `cells`, or its channel name if it has none."""
    return cells.file.markers[column] or cells.file.channels[column]


def _format_gate_channels(cells: SampleCells, gate_index: int) -> str:
    """Return the names of the main channels of the pre-gate at `gate_index`, for pregates.tsv."""
    names = [
        cells.file.channels[column]
        for role, column in cells.gate_columns[gate_index].items()
        if role not in AUXILIARY_ROLES and "marker" not in role
    ]
    return " & ".join(dict.fromkeys(names))


def _build_sample_gate(
    cells: SampleCells, gate_index: int, channels: ChannelValues, fit: PregateFit
) -> SamplePregate:
    """Return the pre-gate at `gate_index`, with the config's bounds or with `fit` adjusted to `channels`."""
    pregate = cells.pregates[gate_index]
    cofactor = _get_gate_cofactor(cells, gate_index)
    if pregate.is_automatic:
        return FITTED_GATE_TYPES[pregate.gate].build_gate(channels, fit, cofactor)
    title = _get_axis_title(cells, cells.gate_columns[gate_index]["value"])
    return build_range_gate(itemgetter("value"), *pregate.bounds, title, cofactor)


def _compute_value_masks(cells: SampleCells, gates: Mapping[int, SamplePregate]) -> dict[int, BoolArray]:
    """Return the mask of each of `gates` over all events, by gate index, in one pass over the file."""

    def compute_block_masks(rows: slice) -> list[BoolArray]:
        """Return each gate's mask for the events in `rows`."""
        channels_by_gate = _read_gate_channels(cells, rows)
        return [gate.compute_mask(channels_by_gate[gate_index]) for gate_index, gate in gates.items()]

    masks_by_block = map_blocks(compute_block_masks, cells.n_events, MASK_BLOCK_EVENTS)
    masks_by_gate = zip(*masks_by_block, strict=True)
    return dict(zip(gates, map(np.concatenate, masks_by_gate), strict=True))


def _apply_whole_file_gate(
    cells: SampleCells, gate_index: int, plotted_rows: IndexArray, lab_gates: SampleGates | None
) -> tuple[BoolArray, Projection]:
    """Return the mask over all events, and the plot axes of `plotted_rows`, for `time`, `saturated` or a lab gate."""
    pregate = cells.pregates[gate_index]
    columns = tuple(cells.gate_columns[gate_index].values())
    if pregate.gate == LAB_GATE_KEY:
        assert lab_gates
        return lab_gates.compute_members(pregate.channel), lab_gates.compute_view(
            pregate.channel, plotted_rows
        )
    if pregate.gate == "time":
        return _apply_time_gate(cells, columns[0], columns[1:], plotted_rows)
    return _apply_saturation_gate(cells, columns, plotted_rows)


def _apply_time_gate(
    cells: SampleCells, time_column: int, signal_columns: tuple[int, ...], plotted_rows: IndexArray
) -> tuple[BoolArray, Projection]:
    """Return the mask of events acquired while `signal_columns` were stable, and the axes of `plotted_rows`."""
    times = cells.file.read_events(columns=[time_column])[:, 0]
    mask = find_stable_events(times, lambda rows: cells.read_compensated(rows, signal_columns))
    if mask is None:
        log_warning(
            f"{cells.file.path.name} has no steady stretch, so `time` removes nothing. "
            "It may be sorted, or drift throughout."
        )
        mask = np.ones(len(times), bool)
    if compute_acquisition_order(times) is None:
        times = (
            np.diff(times, prepend=times[0]).clip(0).cumsum(dtype=float)
        )  # continue where the clock restarts
    column = signal_columns[0]
    signal = cells.read_compensated(plotted_rows, (column,))[:, 0]
    scaled_signal = compute_arcsinh(signal / cells.get_channel_cofactor(column))
    return mask, {"Time": times[plotted_rows], _get_axis_title(cells, column): scaled_signal}


def _apply_saturation_gate(
    cells: SampleCells, columns: tuple[int, ...], plotted_rows: IndexArray
) -> tuple[BoolArray, Projection]:
    """Return the mask of events that saturate none of `columns`, and the axes of `plotted_rows`.

    A saturated detector gives the top of its range. Some instruments record beyond $PnR; that is not saturation.
    """
    header = cells.file.header
    saturation_values = np.array(
        [
            header.get_saturation_value(column) if isinstance(header, FcsHeader) else math.inf
            for column in columns
        ]
    )
    saturated_masks = [
        (np.abs(chunk / saturation_values - 1) < SATURATION_TOLERANCE).any(axis=1)
        for chunk in cells.file.iter_chunks(slice(None), columns)
    ]
    max_fractions = (cells.file.read_events(plotted_rows, columns) / saturation_values).max(axis=1)
    projection = {"Highest share of a channel's range": max_fractions} | build_event_order_axis(
        len(plotted_rows)
    )
    return ~np.concatenate(saturated_masks), projection
