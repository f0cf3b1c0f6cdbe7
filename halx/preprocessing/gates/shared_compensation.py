"""One spillover matrix per file, for the lab's gates and for every other analysis alike."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from halx.cohort.channel_matching import get_channel_index
from halx.cohort.spillover import SPILLOVER_TOLERANCE, Spillover
from halx.errors import HalxError
from halx.io.file_parts import EventSource, get_source_path
from halx.io.formats import EventFileHeader, read_header
from halx.preprocessing.gates.channels import find_column, locate_signal
from halx.preprocessing.gates.gate_file import GateFile
from halx.preprocessing.gates.model import Matrix, Strategy
from halx.preprocessing.gates.spillover_matrices import convert_to_spillover
from halx.preprocessing.preparation import GATE_MATRICES, Preparation


def adopt_gate_matrices(
    preparation: Preparation, gate_file: GateFile, files: Mapping[str, EventSource], matrix_path: str | None
) -> Preparation:
    """Return `preparation`, compensating each of `files` with the matrix that its gates use.

    `matrix_path` is the config's own matrix, if it names one. That is never replaced: a difference is an error.
    """
    matrices: dict[Path, Spillover | None] = {}
    gate_matrices = set()
    has_changed = False
    for name, events in files.items():
        header = read_header(get_source_path(events))
        configured = matrices[header.path] = _get_configured_spillover(preparation, header)
        candidates = _list_gate_spillovers(gate_file.get_strategy(name), header)
        differences = [
            _describe_difference(candidate, configured, header) for candidate in candidates.values()
        ]
        if len(candidates) == 1:
            (matrices[header.path],) = candidates.values()
            gate_matrices |= set(candidates.values())
        if candidates and all(differences):
            if matrix_path or len(candidates) > 1:
                listing = " and ".join(f'"{matrix.name}"' for matrix in candidates)
                raise HalxError(
                    f"{header.path}: the lab's gates are compensated by {listing}, and the other analyses by "
                    f"{matrix_path or 'the setting of `compensation`'}, which differ ({differences[0]}). "
                    'Give all the gates one matrix, and set "compensation: file" to use it throughout.'
                )
            has_changed = True
    if not has_changed:
        return preparation
    # A file that has neither gates nor a matrix takes the matrix that all the gated files share.
    default = next(iter(gate_matrices)) if len(gate_matrices) == 1 else None
    assigned = {path: spillover for path, matrix in matrices.items() if (spillover := matrix or default)}
    if len(assigned) == len(matrices) and set(assigned.values()) == {default}:
        return replace(preparation, compensation=default)
    return replace(preparation, compensation=GATE_MATRICES, matrices_by_file=tuple(assigned.items()))


def _get_configured_spillover(preparation: Preparation, header: EventFileHeader) -> Spillover | None:
    """Return the matrix that `preparation` applies to the file, or None if it has no usable one."""
    with suppress(HalxError):  # reported with the other header checks, unless the gates supply a matrix
        if spillover := preparation.select_spillover(header):
            spillover.find_columns(get_channel_index(header))
            return spillover
    return None


def _list_gate_spillovers(strategy: Strategy, header: EventFileHeader) -> dict[Matrix, Spillover]:
    """Return the matrices that are applied to this file's values for a gate, over its own channel names."""
    spillovers = {}
    for axis in strategy.axes:
        matrix = locate_signal(header, axis.channel, strategy.get_matrix(axis.matrix)).matrix
        if matrix and matrix not in spillovers and (spillover := convert_to_spillover(matrix)):
            channels = tuple(header.channels[find_column(header, name)] for name in spillover.channels)
            spillovers[matrix] = replace(spillover, channels=channels)
    return spillovers


def _describe_difference(first: Spillover, second: Spillover | None, header: EventFileHeader) -> str:
    """Describe the coefficient that differs most, or return "" if the matrices agree."""
    first_entries = _list_entries(first, header)
    second_entries = _list_entries(second, header) if second else {}

    def get_values(key: tuple[int, int]) -> tuple[float, float]:
        """Return both matrices' coefficients at `key`, with the identity's as default."""
        identity = float(key[0] == key[1])
        return first_entries.get(key, identity), second_entries.get(key, identity)

    key = max(first_entries | second_entries, key=lambda key: abs(get_values(key)[0] - get_values(key)[1]))
    first_value, second_value = get_values(key)
    if abs(first_value - second_value) < SPILLOVER_TOLERANCE:
        return ""
    return f"{header.channels[key[0]]} into {header.channels[key[1]]}: {first_value:g} and {second_value:g}"


def _list_entries(spillover: Spillover, header: EventFileHeader) -> dict[tuple[int, int], float]:
    """Return the coefficients of `spillover`, keyed by (source, target) column index in `header`."""
    columns = spillover.find_columns(get_channel_index(header))
    return {
        (source, target): value
        for source, row in zip(columns, spillover.matrix, strict=True)
        for target, value in zip(columns, row, strict=True)
    }
