"""Draft a panel, in which a channel is a marker only if its name contains an antigen."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from halx.cli.drafting.event_samples import FileSubsample
from halx.cohort.antigens import get_canonical_name, parse_marker_name
from halx.cohort.channel_kinds import (
    COMPENSATED_CHANNEL_PATTERN,
    SPECTRAL_DETECTOR_PATTERN,
    classify_channel,
    get_channel_metal,
    has_metal_channels,
)
from halx.cohort.channel_matching import ChannelIndex, get_channel_index
from halx.cohort.marker_names import strip_conjugate
from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.io.formats import EventFileHeader
from halx.numerics.arrays import Float64Array
from halx.preprocessing.value_scales import suggest_transforms

REASON_UNKNOWN_ANTIGEN = "not a known antigen"
REASON_MISSING_FROM_FILES = "not in every file"
REASON_BARCODE = "barcode, by its antigen on many channels"
# Antibodies to these bind every cell, so even two channels of one indicate a barcode.
UBIQUITOUS_ANTIGENS = {"CD45", "B2M", "CD298", "MHC-I", "HLA-ABC"}
MIN_SPECTRAL_DETECTORS = 12  # no conventional cytometer names as many by laser and number alone


class DraftedMarker(NamedTuple):
    """A row of the drafted panel. `ignore_reason` is empty unless the marker's role is "ignore"."""

    marker: Marker
    ignore_reason: str

    @property
    def needs_transform(self) -> bool:
        """Whether the marker is in use, or is an unknown antigen that the user may enable."""
        return self.ignore_reason in ("", REASON_UNKNOWN_ANTIGEN)


def draft_markers(
    headers: Sequence[EventFileHeader], subsamples: Sequence[FileSubsample]
) -> list[DraftedMarker]:
    """Return a marker for each distinct channel in `headers`, with its transform estimated from `subsamples`."""
    indexes = list(dict.fromkeys(map(get_channel_index, headers)))
    drafts = _draft_roles(indexes, subsamples)
    markers = [
        draft.marker for draft in drafts if draft.needs_transform and _is_in_all_files(indexes, draft.marker)
    ]
    if not markers:
        return drafts
    values = np.column_stack([_pool_values(subsamples, marker) for marker in markers])
    is_mass_cytometry = has_metal_channels(indexes[0])
    with_transform = dict(zip(markers, suggest_transforms(values, markers, is_mass_cytometry), strict=True))
    # Estimate again without the unknown antigens, so that they do not affect the other markers' transforms.
    is_active = [marker.role != "ignore" for marker in markers]
    if active_markers := list(compress(markers, is_active)):
        suggestions = suggest_transforms(values[:, is_active], active_markers, is_mass_cytometry)
        with_transform |= zip(active_markers, suggestions, strict=True)
    return [draft._replace(marker=with_transform.get(draft.marker, draft.marker)) for draft in drafts]


def has_antigen_names(indexes: Sequence[ChannelIndex]) -> bool:
    """Return whether any channel in `indexes` is named after a cell type antigen."""
    names = (
        marker or channel
        for index in indexes
        for channel, marker in zip(index.channels, index.markers, strict=True)
    )
    return any(antigen.role == "type" for name in names for antigen in parse_marker_name(name).antigens)


def is_raw_spectral(indexes: Sequence[ChannelIndex]) -> bool:
    """Return whether the channels in `indexes` are a spectral cytometer's detectors, rather than unmixed dyes."""
    detectors = {
        channel
        for channel in indexes[0].channels
        if SPECTRAL_DETECTOR_PATTERN.fullmatch(channel) and channel.endswith("A")
    }
    return len(detectors) >= MIN_SPECTRAL_DETECTORS and not has_antigen_names(indexes)


def _draft_roles(indexes: Sequence[ChannelIndex], subsamples: Sequence[FileSubsample]) -> list[DraftedMarker]:
    """Return a marker with a name and role for each distinct channel in `indexes`."""
    # If no channel is named after an antigen, any detector may measure one.
    requires_antigen = has_antigen_names(indexes) or is_raw_spectral(indexes)
    drafts: list[DraftedMarker] = []
    assigned_columns: set[tuple[ChannelIndex, int]] = set()
    for index in indexes:
        for column in range(len(index.channels)):
            if (index, column) in assigned_columns:
                continue
            marker = _choose_marker_name(index, column, indexes, {draft.marker.name for draft in drafts})
            matches = _find_marker_columns(indexes, marker)
            antigens = parse_marker_name(index.markers[column] or index.channels[column]).antigens
            reason = classify_channel(index, column) or _classify_redundant_detector(index, column)
            if not reason:
                if _is_barcode(index, column):
                    reason = REASON_BARCODE
                elif requires_antigen and not antigens:
                    reason = REASON_UNKNOWN_ANTIGEN
                elif len(matches) < len(indexes) or matches & assigned_columns:
                    reason = REASON_MISSING_FROM_FILES
                elif not np.ptp(_pool_values(subsamples, marker)):
                    reason = "constant"
            assigned_columns |= matches
            role = "state" if {antigen.role for antigen in antigens} == {"state"} else "type"
            drafts.append(DraftedMarker(replace(marker, role="ignore" if reason else role), reason))
    return drafts


def _find_marker_columns(indexes: Sequence[ChannelIndex], marker: Marker) -> set[tuple[ChannelIndex, int]]:
    """Return each of `indexes` that has a unique column for `marker`, with that column."""
    matches = set()
    for index in indexes:
        with suppress(HalxError):
            matches.add((index, index.find_column(marker.name, marker.channel)))
    return matches


def _is_in_all_files(indexes: Sequence[ChannelIndex], marker: Marker) -> bool:
    """Return whether each of the distinct `indexes` has a unique column for `marker`."""
    return len(_find_marker_columns(indexes, marker)) == len(indexes)


def _is_barcode(index: ChannelIndex, column: int) -> bool:
    """Return whether the antigen of `column` is on so many channels of `index` that it must be a barcode."""
    antigen_names = [
        "" if _classify_redundant_detector(index, other_column) else get_canonical_name(marker or channel)
        for other_column, (channel, marker) in enumerate(zip(index.channels, index.markers, strict=True))
    ]
    antigen_name = antigen_names[column]
    min_channel_count = 2 if antigen_name in UBIQUITOUS_ANTIGENS and get_channel_metal(index, column) else 3
    return bool(antigen_name) and antigen_names.count(antigen_name) >= min_channel_count


def _pool_values(subsamples: Sequence[FileSubsample], marker: Marker) -> Float64Array:
    """Return the values of `marker` in all `subsamples`, concatenated."""
    return np.concatenate(
        [
            subsample.values[:, subsample.channel_index.find_column(marker.name, marker.channel)]
            for subsample in subsamples
        ]
    )


def _choose_marker_name(
    index: ChannelIndex, column: int, indexes: Sequence[ChannelIndex], used_names: set[str]
) -> Marker:
    """Return a marker with the shortest name that matches `column` of `index`, and is not among `used_names`.

    The name must be unambiguous in all `indexes`. If none is, the marker is pinned to its channel.
    """
    channel = index.channels[column]
    full_name = index.markers[column] or channel
    unconjugated_name = strip_conjugate(full_name)
    antigen_name = parse_marker_name(full_name).antigen_spelling
    # Both spellings of the antigen in a name such as CD197_CCR7 are retained.
    if parse_marker_name(unconjugated_name.replace(antigen_name, "", 1)).antigens:
        antigen_name = ""
    for name in filter(None, (antigen_name, unconjugated_name, full_name)):
        is_unambiguous = all(len(other_index.find_candidates(name)) <= 1 for other_index in indexes)
        if name not in used_names and is_unambiguous and index.find_candidates(name) == [column]:
            return Marker(name)
    return Marker(f"{unconjugated_name or full_name} ({channel})", channel)


def _classify_redundant_detector(index: ChannelIndex, column: int) -> str:
    """Return why `column` of `index` duplicates another channel or measures no stain, or else ""."""
    channel = index.channels[column]
    if re.search(r"-[HW]$", channel) and channel[:-1] + "A" in index.channels:
        return "height or width"
    if any(
        COMPENSATED_CHANNEL_PATTERN.fullmatch(other_channel)
        and other_channel != channel
        and channel in other_channel
        for other_channel in index.channels
    ):
        return "not compensated"
    has_stain = [
        marker not in ("", other_channel) and not classify_channel(index, other_column)
        for other_column, (marker, other_channel) in enumerate(
            zip(index.markers, index.channels, strict=True)
        )
    ]
    # If the operator named several stains, a detector without a name had none.
    is_detector = re.search(r"-[AHW]$", channel)
    return "no marker named" if is_detector and not has_stain[column] and sum(has_stain) >= 3 else ""
