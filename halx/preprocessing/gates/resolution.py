"""Marking the gates that a file cannot give, and every gate that depends on an unresolved one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from halx.io.fcs.data_layout import parse_positive_number
from halx.io.formats import EventFileHeader
from halx.preprocessing.gates.channels import is_time_channel, locate_signal, read_file_matrix
from halx.preprocessing.gates.model import (
    FILE_MATRIX,
    Gate,
    GatePath,
    Strategy,
    UnresolvableGateError,
    Unresolved,
)


def get_time_step(header: EventFileHeader) -> float:
    """Return the seconds per unit of the Time channel."""
    return parse_positive_number(header.keywords.get("$TIMESTEP", "")) or 1.0


def resolve_for_file(strategy: Strategy, header: EventFileHeader, has_time_unit: bool = True) -> Strategy:
    """Return `strategy` with the file's matrix, and with the gates that `header` cannot supply unresolved.

    `has_time_unit` is whether the format defines the unit of a coordinate on the Time channel.
    """
    if any(axis.matrix == FILE_MATRIX for axis in strategy.axes):
        with suppress(UnresolvableGateError):  # raised again for each gate that needs the matrix
            if file_matrix := read_file_matrix(header):
                strategy = replace(strategy, matrices=(*strategy.matrices, file_matrix))
    reasons = {}
    for gate in strategy.gates:
        try:
            _validate_gate(gate, strategy, header, has_time_unit)
        except UnresolvableGateError as error:
            reasons[gate.path] = str(error)
    return mark_unresolved(strategy, reasons)


def _validate_gate(gate: Gate, strategy: Strategy, header: EventFileHeader, has_time_unit: bool) -> None:
    """Raise `UnresolvableGateError` if `gate` of `strategy` cannot be applied to the file of `header`."""
    if gate.assumption and gate.stored_count is None:
        raise UnresolvableGateError(f"{gate.assumption}, and has no stored count to be checked against")
    for axis in gate.axes:
        matrix = strategy.get_matrix(axis.matrix)
        if axis.matrix == FILE_MATRIX and matrix is None:
            matrix = read_file_matrix(header)
        for channel in axis.channels:
            locate_signal(header, channel, matrix)
            if is_time_channel(channel) and not has_time_unit and get_time_step(header) != 1:
                raise UnresolvableGateError(
                    f"is on {channel}, which Gating-ML writers give either in seconds or in steps of $TIMESTEP"
                )


def mark_unresolved(strategy: Strategy, reasons: Mapping[GatePath, str]) -> Strategy:
    """Return `strategy` with the gates in `reasons` unresolved, and all that depend on an unresolved gate."""
    gates = dict(strategy.gates_by_path)
    for path, reason in reasons.items():
        gates[path] = gates[path].mark_unresolved(reason)
    for path in _sort_dependencies_first(gates):
        gate = gates[path]
        if isinstance(gate.shape, Unresolved) and path not in reasons:
            continue
        for dependency in gate.dependencies:
            if isinstance(shape := gates[dependency].shape, Unresolved) and dependency != path:
                gates[path] = gate.mark_unresolved(_describe_dependency(dependency, shape.reason))
                break
    return replace(strategy, gates=tuple(gates.values()))


def _describe_dependency(path: GatePath, reason: str) -> str:
    """Name the first cause, however many gates lie between."""
    return reason if reason.startswith("depends on ") else f'depends on "{path[-1]}", which {reason}'


def _sort_dependencies_first(gates: dict[GatePath, Gate]) -> list[GatePath]:
    """Return the paths in topological order, after marking each cycle in `gates` as unresolved."""
    while True:
        try:
            graph = {path: gate.dependencies for path, gate in gates.items()}
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            for path in error.args[1]:
                gates[path] = replace(
                    gates[path].mark_unresolved("is defined in terms of itself"), parent=None
                )
