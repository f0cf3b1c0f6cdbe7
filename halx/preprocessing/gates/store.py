"""Verified gates as JSON, which one job writes and the later jobs read."""

import json
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from halx.preprocessing.gates import model
from halx.preprocessing.gates.gate_file import GateFile

TYPE_KEY = "type"


def write_gates(path: Path, gate_file: GateFile) -> None:
    """Write `gate_file` to `path`, with a strategy that several samples share written once."""
    indices = {strategy: index for index, strategy in enumerate(dict.fromkeys(gate_file.strategies.values()))}
    document = {
        "paths": gate_file.paths,
        "strategies": list(indices),
        "samples": [(name, indices[strategy]) for name, strategy in gate_file.strategies.items()],
    }
    path.write_text(json.dumps(document, default=_encode_dataclass))


@cache
def read_gates(path: Path) -> GateFile:
    """Return the gates that `write_gates` wrote to `path`."""
    document = json.loads(path.read_bytes())
    strategies = _decode_value(document["strategies"])
    strategies_by_sample = {name: strategies[index] for name, index in document["samples"]}
    return GateFile(_decode_value(document["paths"]), strategies_by_sample)


def _encode_dataclass(instance: Any) -> dict[str, Any]:
    """Return the fields of the dataclass `instance`, with its class name under `TYPE_KEY`."""
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {TYPE_KEY: type(instance).__name__} | values


def _decode_value(value: Any) -> Any:
    """Decode the JSON `value` recursively: lists to tuples, objects to the gate model's dataclasses."""
    if isinstance(value, list):
        return tuple(map(_decode_value, value))
    if isinstance(value, dict):
        arguments = {name: _decode_value(item) for name, item in value.items() if name != TYPE_KEY}
        return getattr(model, value[TYPE_KEY])(**arguments)
    return value
