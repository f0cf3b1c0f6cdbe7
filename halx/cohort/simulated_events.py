"""Generate and write the mass cytometry events of one simulated sample, in blocks."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flowio import create_fcs

from halx.cohort.simulated_populations import (
    BACKGROUND_LEVEL,
    BEAD_METALS,
    METAL_BY_MARKER,
    PLANTED_POPULATION,
    PLANTED_SHIFT,
    POPULATIONS,
    TRANSITIONS,
)
from halx.io.atomic import write_atomically
from halx.io.fcs.text_segment import SIMULATED_COMMENT
from halx.numerics.arrays import Float32Array, Float64Array, Int64Array
from halx.numerics.sampling import create_sample_rng

# The stains are the markers, then these channels for quality control.
_METAL_BY_STAIN = METAL_BY_MARKER | {"beads": "Ce140", "DNA1": "Ir191", "DNA2": "Ir193", "cisplatin": "Pt195"}
_QUALITY_STAIN_LEVELS = (BACKGROUND_LEVEL, 4.6, 5.2, 0.35)
CHANNELS = ["Time", "Event_length", *(f"{metal}Di" for metal in _METAL_BY_STAIN.values()), "label"]
# Each $PnS has the form 141Pr_CD3.
_MARKER_NAME_BY_CHANNEL = {
    f"{metal}Di": re.sub(r"(\D+)(\d+)", r"\2\1_", metal) + stain for stain, metal in _METAL_BY_STAIN.items()
}
_POPULATION_NAMES = [population.name for population in POPULATIONS]
_COLUMN_BY_STAIN = {stain: column for column, stain in enumerate(_METAL_BY_STAIN)}
_MARKER_COUNT = len(METAL_BY_MARKER)
_BEAD, _DEAD_CELL, _DOUBLET, _LIVE_SINGLET = range(4)  # event kinds

BEAD_FRACTION = 0.015
DEAD_FRACTION = 0.03
DOUBLET_FRACTION = 0.025
# Standard deviations of log intensity, which is close to arcsinh units for a positive marker.
CELL_SD = 0.38
CELL_SIZE_SD = 0.12
CONTINUUM_SD = 0.18
DNA_SD = 0.08
DONOR_SD = 0.07
DONOR_POPULATION_SD = 0.04
STAINING_SD = 0.03
# Standard deviations of log abundance and log event count.
DONOR_ABUNDANCE_SD = 0.3
FILE_SIZE_SD = 0.35
# Of the distance to the sibling population. It exceeds 0.5, so a few cells are nearer to the sibling's mean.
MAX_TRANSITION_FRACTION = 0.55
EVENTS_PER_MILLISECOND = 0.35
BLOCK_SIZE = 4096


def sample_event_counts(sample_names: Sequence[str], total_count: int, seed: int) -> list[int]:
    """Return a random event count of at least 1 for each of `sample_names`. The counts sum to `total_count`."""
    weights = [create_sample_rng(seed, f"size {name}").lognormal(0, FILE_SIZE_SD) for name in sample_names]
    cumulative_weights = np.cumsum(weights)
    cumulative_counts = np.rint(
        cumulative_weights / cumulative_weights[-1] * (total_count - len(sample_names))
    )
    return (np.diff(cumulative_counts.astype(np.int64), prepend=0) + 1).tolist()


def write_simulated_sample(
    path: Path, sheet_row: Mapping[str, str], event_count: int, batch_effect: float, seed: int
) -> None:
    """Write `event_count` events of the sample in `sheet_row` to the FCS file `path`. See `simulate_events`."""
    write_simulated_fcs(
        path, simulate_events(sheet_row, event_count, batch_effect, seed), event_count, CHANNELS
    )


def write_simulated_fcs(
    path: Path, blocks: Iterable[Float32Array], event_count: int, channels: list[str]
) -> None:
    """Write (events, `channels`) `blocks`, `event_count` events in all, to an FCS file marked as simulated."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        create_fcs(
            file,
            _StreamingArray(blocks, event_count * len(channels)),
            channels,
            [_MARKER_NAME_BY_CHANNEL.get(channel, "") for channel in channels],
            {"cyt": "Simulated mass cytometer", "com": SIMULATED_COMMENT, "fil": path.name},
        )


def simulate_events(
    sheet_row: Mapping[str, str], event_count: int, batch_effect: float, seed: int
) -> Iterator[Float32Array]:
    """Yield `event_count` events of the sample in `sheet_row`, in blocks of shape (events, CHANNELS).

    `batch_effect` is the standard deviation of each marker's log intensity between batches. The last channel is
    the 1-based population of a live singlet, and 0 for any other event.
    """
    rng = create_sample_rng(seed, f"events {sheet_row['sample']}")
    log_means = _simulate_log_means(sheet_row, batch_effect, seed)
    fractions = _simulate_population_fractions(sheet_row, seed)
    # Each population is elongated along a random direction, as maturing cells are.
    continuum_rng = create_sample_rng(seed, "continuum")
    continuum_directions = continuum_rng.normal(0, CONTINUUM_SD, log_means.shape).astype(np.float32)
    continuum_directions[:, _MARKER_COUNT:] = 0
    sibling_indices = [_POPULATION_NAMES.index(TRANSITIONS.get(name, name)) for name in _POPULATION_NAMES]
    sibling_offsets = log_means[sibling_indices] - log_means
    stain_sds = np.full(len(_METAL_BY_STAIN), CELL_SD, np.float32)
    stain_sds[[_COLUMN_BY_STAIN["DNA1"], _COLUMN_BY_STAIN["DNA2"]]] = DNA_SD

    def sample_intensities(populations: Int64Array) -> Float32Array:
        """Return the (cells, stains) expected ion counts of one cell for each index in `populations`."""
        cell_count = len(populations)
        log_values = rng.standard_normal((cell_count, len(_METAL_BY_STAIN)), np.float32) * stain_sds
        cell_sizes, maturities = rng.standard_normal((2, cell_count, 1), np.float32)
        log_values += (
            log_means[populations]
            + CELL_SIZE_SD * cell_sizes
            + continuum_directions[populations] * maturities
        )
        transition_fractions = MAX_TRANSITION_FRACTION * rng.random((cell_count, 1), np.float32) ** 3
        log_values += sibling_offsets[populations] * transition_fractions
        return np.exp(log_values, out=log_values)

    live_fraction = 1 - BEAD_FRACTION - DEAD_FRACTION - DOUBLET_FRACTION
    bead_intensities = np.where(np.isin(list(_METAL_BY_STAIN.values()), BEAD_METALS), 1500, 0.1)
    for start in range(0, event_count, BLOCK_SIZE):
        row_count = min(BLOCK_SIZE, event_count - start)
        populations = rng.choice(len(fractions), row_count, p=fractions)
        kinds = rng.choice(4, row_count, p=[BEAD_FRACTION, DEAD_FRACTION, DOUBLET_FRACTION, live_fraction])
        bead_rows = np.flatnonzero(kinds == _BEAD)
        dead_rows = np.flatnonzero(kinds == _DEAD_CELL)
        doublet_rows = np.flatnonzero(kinds == _DOUBLET)
        intensities = sample_intensities(populations)
        intensities[doublet_rows] += sample_intensities(
            rng.choice(len(fractions), len(doublet_rows), p=fractions)
        )
        # Dead cells take up cisplatin, and bind every antibody non-specifically.
        intensities[dead_rows, _COLUMN_BY_STAIN["cisplatin"]] *= 120
        intensities[dead_rows, :_MARKER_COUNT] += rng.exponential(1.5, (len(dead_rows), 1))
        intensities[bead_rows] = bead_intensities * rng.lognormal(0, 0.12, (len(bead_rows), 1))
        events = np.empty((row_count, len(CHANNELS)), np.float32)
        events[:, 0] = (start + np.arange(row_count) + rng.random(row_count)) / EVENTS_PER_MILLISECOND
        events[:, 1] = np.rint(
            rng.lognormal(np.log(18), 0.14, row_count) * np.where(kinds == _DOUBLET, 1.7, 1)
        )
        events[:, 2:-1] = _sample_ion_counts(intensities, rng)
        events[:, -1] = np.where(kinds == _LIVE_SINGLET, populations + 1, 0)
        yield events


def _simulate_log_means(sheet_row: Mapping[str, str], batch_effect: float, seed: int) -> Float32Array:
    """Return the (populations, stains) log mean ion counts for the donor, batch and tube in `sheet_row`."""
    levels = np.array([[*population.levels.values(), *_QUALITY_STAIN_LEVELS] for population in POPULATIONS])
    if sheet_row["group"] == "lupus":
        planted_index = _POPULATION_NAMES.index(PLANTED_POPULATION)
        shifted_columns = [_COLUMN_BY_STAIN[marker] for marker in PLANTED_SHIFT]
        levels[planted_index, shifted_columns] += list(PLANTED_SHIFT.values())
    donor_rng = create_sample_rng(seed, f"donor {sheet_row['subject']}")
    tube_rng = create_sample_rng(seed, f"tube {sheet_row['sample']}")
    batch_rng = create_sample_rng(seed, f"batch {sheet_row['batch']}")
    log_means = np.log(5 * np.sinh(levels)) + tube_rng.normal(0, STAINING_SD)
    log_means[:, :_MARKER_COUNT] += (
        donor_rng.normal(0, DONOR_SD, _MARKER_COUNT)
        + donor_rng.normal(0, DONOR_POPULATION_SD, (len(POPULATIONS), _MARKER_COUNT))
        + tube_rng.normal(0, STAINING_SD, _MARKER_COUNT)
        + batch_rng.normal(0, batch_effect, _MARKER_COUNT)
    )
    return log_means.astype(np.float32)


def _simulate_population_fractions(sheet_row: Mapping[str, str], seed: int) -> Float64Array:
    """Return each population's fraction of the cells, for the donor and tissue in `sheet_row`."""
    donor_rng = create_sample_rng(seed, f"abundance {sheet_row['subject']}")
    donor_factors = donor_rng.lognormal(0, DONOR_ABUNDANCE_SD, len(POPULATIONS))
    weights = donor_factors * [
        population.percent_by_tissue[sheet_row["tissue"]] for population in POPULATIONS
    ]
    return weights / weights.sum()


def _sample_ion_counts(intensities: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Return Poisson-like counts with the means `intensities`, randomised as the instrument stores them.

    A count of 0 stays 0, and a count of k is uniform over (k − 1, k].
    """
    # A Poisson count's square root is nearly normal with SD 1/2, and a normal is much cheaper to sample.
    square_roots = np.sqrt(intensities) + 0.5 * rng.standard_normal(intensities.shape, np.float32)
    counts = np.floor(np.square(np.maximum(square_roots, 0)) + 0.25)
    return np.maximum(counts - rng.random(intensities.shape, np.float32), 0)


class _StreamingArray(array):
    """A lazy substitute for the array of `length` floats that FlowIO takes. FlowIO calls only `len` and `tofile`."""

    blocks: Iterable[Float32Array]
    length: int

    def __new__(cls, blocks: Iterable[Float32Array], length: int) -> _StreamingArray:
        instance: Any = super().__new__(cls, "f")
        instance.blocks = blocks
        instance.length = length
        return instance

    def __len__(self) -> int:
        return self.length

    def tofile(self, file: Any) -> None:
        """Write `blocks` to the binary `file` as little-endian float32."""
        file.writelines(block.astype("<f4", copy=False).data for block in self.blocks)
