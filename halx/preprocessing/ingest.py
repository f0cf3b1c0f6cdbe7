"""The first pass over the files: pre-gates, moments and validation of the values."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

import numpy as np

from halx.cohort.channel_kinds import has_metal_channels
from halx.cohort.channel_matching import get_channel_index
from halx.errors import HalxError, raise_if_problems
from halx.io.archive import read_metadata, write_archive
from halx.io.file_parts import EventSource
from halx.numerics.arrays import BoolArray
from halx.numerics.moments import Moments
from halx.numerics.sampling import create_sample_rng, subsample_rows
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cleaning.fits import PregateFit
from halx.preprocessing.cleaning.pregating import PregateResult, apply_pregates, fit_pregates
from halx.preprocessing.cohort_cells import map_event_blocks
from halx.preprocessing.gate_subsamples import write_gate_plots
from halx.preprocessing.gates.store import read_gates
from halx.preprocessing.sample_cells import SampleCells
from halx.preprocessing.value_scales import validate_value_scales

if TYPE_CHECKING:
    from halx.preprocessing.gates.membership import SampleGates

logger = logging.getLogger(__name__)

MAX_FITTING_FILES = 64
MAX_VALIDATED_EVENTS = 2000  # of each file, to check that its values suit the panel's transforms


class StoredGateLoss(TypedDict):
    """A `GateLoss` as JSON."""

    gate: str
    channel: str
    low: float
    high: float
    removed: int


class StoredMoments(TypedDict):
    """`Moments` as JSON, with a mean and a sum of squared deviations for each marker."""

    count: int
    mean: list[float]
    squares: list[float]


class IngestedSample(TypedDict):
    """One sample's entry in a shard's archive."""

    name: str
    events: int
    kept: int  # the number of events that pass the pre-gates
    losses: list[StoredGateLoss]  # for each pre-gate
    moments: StoredMoments  # of the retained cells


def fit_cohort_pregates(raw_cells: CellFiles, fit: Path) -> None:
    """Fit the pre-gates to at most MAX_FITTING_FILES random files of `raw_cells`, and write JSON to `fit`."""
    files = list(raw_cells.files.values())
    selected_indices = subsample_rows(len(files), MAX_FITTING_FILES, np.random.default_rng(0))
    samples = (SampleCells(files[index], raw_cells.preparation) for index in selected_indices)
    fit.write_text(json.dumps(fit_pregates(samples)))


def read_pregate_fit(fit: Path | Sequence[PregateFit] | None) -> Sequence[PregateFit] | None:
    """Return each pre-gate's fit. `fit` is the path of this run's file, or a saved model's fits, or None."""
    return json.loads(fit.read_text()) if isinstance(fit, Path) else fit


def ingest_samples(
    raw_cells: CellFiles,
    ingested: Path,
    gate_plots: Path | None = None,
    fit: Path | Sequence[PregateFit] | None = None,
    gates: Path | None = None,
) -> None:
    """Pre-gate and validate the samples of `raw_cells`, and write their entries and masks to `ingested`.

    `gate_plots` receives a subsample of the events that reached each pre-gate. `fit` is as in `read_pregate_fit`.
    `gates` is the path of the lab's parsed gates, if one is a pre-gate. One HalxError lists all invalid samples.
    """
    preparation = raw_cells.preparation
    fits = read_pregate_fit(fit)
    entries, problems = [], []
    packed_masks, plots_by_sample = {}, {}
    for index, (sample, source) in enumerate(raw_cells.files.items()):
        try:
            cells = SampleCells(source, preparation)
            lab_gates = _open_lab_gates(gates, sample, source) if gates else None
            result = apply_pregates(cells, fits, lab_gates)
            _validate_sample(sample, source, cells, result)
            moments = _compute_retained_moments(cells, result.retained_mask)
        except HalxError as error:
            problems.append(str(error))
            continue
        if not result.retained_mask.all():
            packed_masks[f"keep{index}"] = np.packbits(result.retained_mask)
        plots_by_sample[sample] = result.gate_plots
        entries.append(_build_sample_entry(sample, result, moments))
        logger.info("%s: %d of %d events kept", sample, moments.count, cells.n_events)
    raise_if_problems(problems)
    markers = [marker.name for marker in preparation.markers]
    write_archive(ingested, {"markers": markers, "samples": entries}, packed_masks)
    if gate_plots:
        write_gate_plots(gate_plots, [pregate.title for pregate in preparation.pregates], plots_by_sample)


def _open_lab_gates(gates_path: Path, sample: str, source: EventSource) -> SampleGates:
    """Open the gates stored at `gates_path` for `sample`, whose events are in `source`."""
    from halx.preprocessing.gates.membership import SampleGates  # imports Numba

    return SampleGates(read_gates(gates_path), sample, source)


def _validate_sample(sample: str, source: EventSource, cells: SampleCells, result: PregateResult) -> None:
    """Raise HalxError if `result` retains no event, or if the values of `cells` do not suit their transforms."""
    if not result.retained_mask.any():
        losses = ", ".join(f"{loss.gate} removes {loss.removed}" for loss in result.losses)
        raise HalxError(f"{source}: no event passes the pre-gates ({losses}). Widen them.")
    rows = subsample_rows(cells.n_events, MAX_VALIDATED_EVENTS, create_sample_rng(0, sample))
    is_mass_cytometry = has_metal_channels(get_channel_index(cells.file.header))
    validate_value_scales(
        cells.read_untransformed(rows), list(cells.markers.values()), source, is_mass_cytometry
    )


def _compute_retained_moments(cells: SampleCells, retained_mask: BoolArray) -> Moments:
    """Return each marker's moments over the events in `retained_mask`."""
    block_moments = map_event_blocks(
        cells, lambda rows, block: Moments.from_cells(block[retained_mask[rows]])
    )
    return sum(block_moments[1:], start=block_moments[0])


def _build_sample_entry(sample: str, result: PregateResult, moments: Moments) -> IngestedSample:
    """Build the JSON entry of `sample` from its pre-gating `result` and its `moments`."""
    return {
        "name": sample,
        "events": len(result.retained_mask),
        "kept": moments.count,
        "losses": [cast(StoredGateLoss, loss._asdict()) for loss in result.losses],
        "moments": cast(StoredMoments, {key: array.tolist() for key, array in moments.to_arrays().items()}),
    }


def read_ingested_samples(archive_paths: Sequence[Path]) -> list[IngestedSample]:
    """Return the entries in the shards' `archive_paths`, sorted by name so that sums do not depend on the shards."""
    entries = [entry for path in archive_paths for entry in read_metadata(path)["samples"]]
    return sorted(entries, key=lambda entry: entry["name"])


def find_constant_markers(archive_paths: Sequence[Path]) -> list[str]:
    """Return the markers that have the same value in every retained cell of the shards' `archive_paths`."""
    markers = read_metadata(archive_paths[0])["markers"]
    sums_of_squares = compute_cohort_moments(archive_paths).sum_of_squares
    return [
        marker for marker, sum_of_squares in zip(markers, sums_of_squares, strict=True) if not sum_of_squares
    ]


def compute_cohort_moments(archive_paths: Sequence[Path]) -> Moments:
    """Return each marker's moments over all the retained cells of the shards' `archive_paths`."""
    sample_moments = []
    for entry in read_ingested_samples(archive_paths):
        arrays = {key: np.array(values) for key, values in entry["moments"].items()}
        sample_moments.append(Moments.from_arrays(arrays))
    return sum(sample_moments[1:], start=sample_moments[0])
