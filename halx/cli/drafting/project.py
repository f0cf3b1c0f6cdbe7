"""`halx init`: draft a config, a sample sheet and a panel from a directory of event files."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from halx.cli.drafting.compensation import draft_compensation
from halx.cli.drafting.event_samples import FileSubsample, find_concatenated_samples, select_evenly_spaced
from halx.cli.drafting.file_discovery import read_cohort_headers
from halx.cli.drafting.panel import (
    REASON_BARCODE,
    REASON_MISSING_FROM_FILES,
    REASON_UNKNOWN_ANTIGEN,
    DraftedMarker,
    draft_markers,
    has_antigen_names,
    is_raw_spectral,
)
from halx.cli.drafting.pregates import PREGATE_DESCRIPTIONS, draft_pregates
from halx.cohort.antigens import get_canonical_name
from halx.cohort.cell_type_table import get_type_table_path, read_type_table
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.io.atomic import write_atomically
from halx.io.formats import EventFileHeader
from halx.io.tables import write_records, write_rows

CONFIG_FILE = "config.yaml"
SHEET_FILE = "samples.tsv"
PANEL_FILE = "panel.tsv"
# Canonical names of the antigens that are stained in only one species.
MOUSE_ANTIGENS = {
    *("NK1.1", "Ly6C", "Ly6G", "B220", "F4/80", "Siglec-F"),
    *("Ter-119", "Ly6A/E", "TCRb", "CD45.1", "CD45.2", "CD16/32"),
}
HUMAN_ANTIGENS = {"HLA-DR", "CD56", "CD66b", "CD45RA", "CD45RO", "CD57", "CD1c", "CD303", "CD235a", "CD33"}
MIN_CELL_TYPES = 4
MESSAGE_BY_IGNORE_REASON = {
    REASON_UNKNOWN_ANTIGEN: "ignored, as halx does not know them. Give the role type or state to any that is a marker",
    REASON_BARCODE: "ignored as barcodes, since several channels have the same antigen",
    REASON_MISSING_FROM_FILES: "ignored, as some files lack them",
}


def draft_project(input_directory: str | Path, output_directory: str | Path) -> list[str]:
    """Write config.yaml, samples.tsv and panel.tsv to `output_directory`, for the files in `input_directory`.

    Returns the remaining steps for the user. Raises, without writing, if one of the three files exists.
    """
    input_directory = Path(input_directory).resolve()
    output_directory = Path(output_directory).resolve()
    existing_files = [
        name for name in (CONFIG_FILE, SHEET_FILE, PANEL_FILE) if os.path.lexists(output_directory / name)
    ]
    if existing_files:
        raise HalxError(
            f"{output_directory} already has {', '.join(existing_files)}. Move them, or draft into another directory."
        )
    headers, exclusions = read_cohort_headers(input_directory)
    subsamples = [FileSubsample(header) for header in select_evenly_spaced(headers)]
    compensation, compensation_reason = draft_compensation(headers, subsamples)
    if compensation == "file":
        for subsample in subsamples:
            subsample.apply_compensation()
    drafts = draft_markers(headers, subsamples)
    markers = [draft.marker for draft in drafts]
    pregates = draft_pregates(headers, markers, compensation)
    name = _choose_study_name(input_directory, output_directory)
    config_text = _format_config(name, compensation, compensation_reason, pregates, _infer_species(markers))
    parts_by_file = {header.path: find_concatenated_samples(header) for header in headers}
    try:
        _write_sheet(output_directory / SHEET_FILE, parts_by_file, input_directory)
        _write_panel(output_directory / PANEL_FILE, drafts)
        with write_atomically(output_directory / CONFIG_FILE) as temporary_path:
            temporary_path.write_text(config_text, encoding="utf-8")
    except OSError as error:
        raise HalxError(
            f"{output_directory}: cannot be written to: {error.strerror}. Choose another directory."
        ) from None

    steps = [
        f"{SHEET_FILE}: to compare groups, fill in group; also subject if a donor has several samples, and batch.",
        f"{CONFIG_FILE}: to compare groups, remove the # before comparison and name your case and control.",
    ]
    if compensation is None:
        steps.append(f"{CONFIG_FILE}: set compensation to file or none. {compensation_reason}")
    steps += [
        f"{SHEET_FILE}: {path.name} holds {len(parts)} samples, which have a row each. Give them their names."
        for path, parts in parts_by_file.items()
        if parts
    ]
    steps += [
        f"{CONFIG_FILE}: the pre-gate {gate} is left off, as {reason}."
        for gate, reason in pregates.items()
        if reason
    ]
    steps += _list_panel_steps(headers, drafts)
    return steps + [f"Left out of {SHEET_FILE}: {message}" for message in exclusions]


def _list_panel_steps(headers: Sequence[EventFileHeader], drafts: Sequence[DraftedMarker]) -> Iterator[str]:
    """Yield what the user should review in `drafts`, the panel that was drafted from `headers`."""
    indexes = list(dict.fromkeys(map(get_channel_index, headers)))
    if is_raw_spectral(indexes):
        yield (
            "These spectral files are not unmixed: their channels are detectors. "
            "Export them unmixed, and draft again."
        )
        return
    type_markers = [draft.marker.name for draft in drafts if draft.marker.role == "type"]
    if not type_markers:
        yield f"{PANEL_FILE}: give the role type to the markers that should define clusters."
    elif not has_antigen_names(indexes):
        yield (
            f"{PANEL_FILE}: no channel names an antigen, so these are all type. "
            f"Ignore any that is no stain: {', '.join(type_markers)}."
        )
    for reason, message in MESSAGE_BY_IGNORE_REASON.items():
        if marker_names := [draft.marker.name for draft in drafts if draft.ignore_reason == reason]:
            yield f"{PANEL_FILE}: {message}: {', '.join(marker_names)}."


def _write_sheet(path: Path, parts_by_file: Mapping[Path, Sequence[str]], input_directory: Path) -> None:
    """Write a sample sheet to `path`, with a row for each file, or for each of its `events_where` expressions.

    A sample is named after its file's stem or, if that is not unique, its path within `input_directory`.
    """
    stems = [Path(re.sub(r"(?i)\.gz$", "", file.name)).stem.strip() for file in parts_by_file]
    stem_counts = Counter(map(str.casefold, stems))
    rows: list[tuple[str | None, ...]] = []
    for stem, (file, parts) in zip(stems, parts_by_file.items(), strict=True):
        name = stem if stem_counts[stem.casefold()] == 1 else file.relative_to(input_directory).as_posix()
        relative_path = Path(os.path.relpath(file, path.parent)).as_posix()
        if not parts:
            rows.append((name, relative_path, None, None, None, None))
        for number, part in enumerate(parts, 1):
            rows.append((f"{name}_{number}", relative_path, None, None, None, part))
    column_names = ["sample", "file", "subject", "group", "batch"]
    if any(parts_by_file.values()):
        column_names.append("events_where")
    write_rows(path, column_names, rows)


def _write_panel(path: Path, drafts: Sequence[DraftedMarker]) -> None:
    """Write `drafts` to `path` as a panel, with the reason for each ignored marker in the `note` column."""
    records = []
    for draft in drafts:
        marker = draft.marker
        has_cofactor = draft.needs_transform and marker.transform != "none"
        records.append(
            {
                "marker": marker.name,
                "channel": marker.channel or None,
                "role": marker.role,
                "transform": marker.transform if draft.needs_transform else "",
                "cofactor": int(marker.cofactor) if has_cofactor else None,
                "note": draft.ignore_reason or None,
            }
        )
    write_records(path, records)


def _choose_study_name(input_directory: Path, output_directory: Path) -> str:
    """Return the config's `name`: that of `input_directory`, prefixed with `output_directory`'s if it is inside it.

    Sibling studies share results/, and their input directories often have the same name: a/fcs and b/fcs.
    """
    name = input_directory.name
    if output_directory in input_directory.parents and output_directory != Path.cwd().resolve():
        name = f"{output_directory.name}_{name}"
    name = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:100]
    return "cohort" if name in ("", "paper") else name


def _infer_species(markers: Sequence[Marker]) -> str:
    """Return "human" or "mouse" if the type `markers` support MIN_CELL_TYPES of its built-in types, or else ""."""
    marker_names = [marker.name for marker in markers if marker.role == "type"]
    antigens = set(map(get_canonical_name, marker_names))
    species = "mouse" if len(antigens & MOUSE_ANTIGENS) > len(antigens & HUMAN_ANTIGENS) else "human"
    try:
        definitions, _ = read_type_table(get_type_table_path(species), marker_names)
    except HalxError:
        return ""
    return species if len({definition.path for definition in definitions}) >= MIN_CELL_TYPES else ""


def _format_pregates(pregates: Mapping[str, str]) -> str:
    """Return the YAML value of `pregates`, in which a gate that has a reason to be disabled is commented out."""
    text = " []" if all(pregates.values()) else ""
    for gate, disabled_reason in pregates.items():
        if disabled_reason:
            text += f"\n  # - {gate:<9} # {disabled_reason}"
        else:
            text += f"\n  - {gate:<9} # {PREGATE_DESCRIPTIONS[gate]}"
    return text


def _format_config(
    name: str, compensation: str | None, compensation_reason: str, pregates: Mapping[str, str], species: str
) -> str:
    """Return the text of config.yaml. A `compensation` of None or an empty `species` gives a commented-out key."""
    compensation_line = f"compensation: {compensation}" if compensation else "# compensation: file"
    cell_types_line = f"cell_types: {species}" if species else "# cell_types: human"
    return f"""\
# Drafted by `halx init`. Paths are relative to this file, and results go to results/{name}/.
name: {json.dumps(name)}
samples: {SHEET_FILE}
panel: {PANEL_FILE}

# `file` applies each file's spillover matrix, `none` applies nothing, and a path names your own matrix.
# {compensation_reason}
{compensation_line}

# Events to remove first. Their ranges are fitted to the cohort, unless you give them, as in
# `- {{gate: dead, channel: Pt195Di, high: 50}}`, or name one of your own gates: `- {{gates: Singlets}}`.
pregates:{_format_pregates(pregates)}

# Names for the cells: human, mouse, or the path of your own marker table.
{cell_types_line}

# A FlowJo workspace or Gating-ML file, whose gates are then counted and tested.
# gates: lab.wsp

# Two values of the sample sheet's group column. Without case, every other group is set against the control.
# A list can hold more comparisons: {{column: age}}, or {{time: days, event: died}}.
# comparison: {{column: group, case: CASE, control: CONTROL}}
"""
