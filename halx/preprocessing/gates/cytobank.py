"""What Cytobank keeps in Gating-ML's `custom_info`: names, populations, plot limits and per-file gates.

Its gates have no parents. A population is a "gate set": a Boolean gate over every gate on its path.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from halx.io.formats import EventFileHeader
from halx.preprocessing.gates.gating_ml import GateElement, list_gate_elements
from halx.preprocessing.gates.model import Boolean, Gate, GatePath, Interval, Operand, Strategy
from halx.preprocessing.gates.sample_matching import normalise_file_name


def is_cytobank_export(root: Element) -> bool:
    """Return whether the Gating-ML document `root` has Cytobank annotations."""
    return any(root.find(path) is not None for path in ("*/{*}cytobank", "*/*/{*}cytobank"))


def _get_field(element: Element | None, name: str) -> str:
    """Return the text of the Cytobank field `name` of `element`, or "" if either is missing."""
    return "" if element is None else element.findtext(f"*/{{*}}cytobank/{{*}}{name}", "").strip()


class CytobankExport:
    """`strategy` is the document `root` as plain Gating-ML. `paths` are the populations' paths."""

    def __init__(self, root: Element, strategy: Strategy) -> None:
        self._matrices = strategy.matrices
        self._sources = {source.identifier: source for source in list_gate_elements(root)}
        self._gates = {gate.path[-1]: self._apply_annotations(gate) for gate in strategy.gates}
        self._versions: dict[tuple[str, int], list[str]] = defaultdict(list)
        for identifier, source in self._sources.items():
            self._versions[_get_version_key(source)].append(identifier)
        self._gate_sets = [
            identifier
            for identifier, source in self._sources.items()
            if identifier.startswith("GateSet_") or _get_field(source.element, "gate_set_id")
        ]
        shared_gates = [identifier for identifier in self._gates if not self._get_file_name(identifier)]
        self._population_paths: dict[str, GatePath] = {}
        self._parents: dict[str, str | None] = {}
        for identifier in sorted(self._gate_sets or shared_gates, key=self._count_conditions):
            self._add_population(identifier)
        self.paths = tuple(self._population_paths.values())

    def build_strategies(self, headers: Mapping[str, EventFileHeader]) -> dict[str, Strategy]:
        """Return each sample's gates, with those tailored to its file in place of the shared ones."""
        tailored_names = set(map(self._get_file_name, self._gates)) - {""}
        file_names = _match_file_names(tailored_names, headers)
        files = {(file_names[name], header.path.resolve()) for name, header in headers.items()}
        file_counts = Counter(file_name for file_name, _ in files)
        strategies = {
            file_name: self._build_strategy(file_name, is_ambiguous=file_count > 1)
            for file_name, file_count in file_counts.items()
        }
        return {name: strategies[file_name] for name, file_name in file_names.items()}

    def _get_file_name(self, identifier: str) -> str:
        """Return the normalised name of the file that the gate `identifier` is tailored to, or ""."""
        return normalise_file_name(_get_field(self._sources[identifier].element, "fcs_file_filename"))

    def _apply_annotations(self, gate: Gate) -> Gate:
        """Return `gate` with Cytobank's plot limits, or unresolved if it is tailored per population."""
        element = self._sources[gate.path[-1]].element
        definition = _read_definition(element)
        if _get_field(element, "tailored_per_population") == "true" or definition.get(
            "tailoredPerPopulation"
        ):
            return gate.mark_unresolved("is tailored per population, which is not supported")
        limits = _get_plot_limits(definition)
        if len(limits) != len(gate.axes):
            return gate
        axes = (replace(axis, value_limits=pair) for axis, pair in zip(gate.axes, limits, strict=True))
        return replace(gate, axes=tuple(axes))

    def _get_conditions(self, identifier: str) -> frozenset[Operand]:
        """Return the operands that an event of this population satisfies all of."""
        gate = self._gates[identifier]
        if isinstance(gate.shape, Boolean) and gate.shape.operator == "and":
            return frozenset(gate.shape.operands)
        return frozenset([Operand(gate.path)])

    def _count_conditions(self, identifier: str) -> int:
        """Return the path length of the gate `identifier` plus its number of conditions."""
        return len(self._gates[identifier].path) + len(self._get_conditions(identifier))

    def _add_population(self, identifier: str) -> None:
        """A gate set's parent is the largest gate set whose conditions it includes."""
        conditions = self._get_conditions(identifier)
        subsets = [other for other in self._parents if self._get_conditions(other) < conditions]
        parent = max(subsets, key=self._count_conditions, default=None) if self._gate_sets else None
        if (declared_parent := self._gates[identifier].parent) and declared_parent[-1] in self._parents:
            parent = declared_parent[-1]
        source = self._sources[identifier]
        name = (
            _get_field(source.element if source.quadrant is None else source.quadrant, "name") or identifier
        )
        parent_path = self._population_paths[parent] if parent else ()
        if (*parent_path, name) in self._population_paths.values():
            name = f"{name} ({identifier})"
        self._parents[identifier] = parent
        self._population_paths[identifier] = (*parent_path, name)

    def _select_version(self, identifier: str, file_name: str, is_ambiguous: bool) -> Gate:
        """Return the version of the gate `identifier` that applies to the file `file_name`."""
        gate = self._gates[identifier]
        versions = self._versions[_get_version_key(self._sources[identifier])]
        if any(_lacks_file_name(self._sources[version].element) for version in versions):
            return gate.mark_unresolved("is tailored to a file that the export does not name")
        if not any(map(self._get_file_name, versions)):
            return gate
        tailored = [
            version for version in versions if file_name and self._get_file_name(version) == file_name
        ]
        if tailored and is_ambiguous:
            return gate.mark_unresolved("is tailored to a file name that several of the cohort's files have")
        selected = tailored or [version for version in versions if not self._get_file_name(version)]
        if len(selected) != 1:
            return gate.mark_unresolved(f"has {len(selected)} versions for this file")
        return replace(self._gates[selected[0]], path=gate.path)

    def _build_strategy(self, file_name: str, is_ambiguous: bool) -> Strategy:
        """Build the gating strategy of `file_name`; `is_ambiguous` means that several files have that name."""
        components = {
            gate.path: _to_component(self._select_version(identifier, file_name, is_ambiguous))
            for identifier, gate in self._gates.items()
        }
        populations = []
        for identifier, path in self._population_paths.items():
            parent = self._parents[identifier]
            added_conditions = self._get_conditions(identifier) - (
                self._get_conditions(parent) if parent else set()
            )
            gate = components[self._gates[identifier].path]
            if len(added_conditions) == 1 and not gate.parent:
                # The one gate that a set adds to its parent gives the population a shape to draw.
                (operand,) = added_conditions
                if not operand.is_complement and not components[operand.path].parent:
                    gate = components[operand.path]
            if gate.parent and not (parent and gate.parent[-1] == parent):
                gate = replace(gate, shape=Boolean("and", (Operand(gate.path),)), axes=())
            populations.append(replace(gate, path=path, parent=path[:-1] or None))
        strategy = Strategy((*populations, *components.values()), self._matrices)
        return _prune_components(strategy, self.paths)


def _to_component(gate: Gate) -> Gate:
    """Prefix every path in `gate` with "", so that it cannot collide with a population's path."""
    shape = gate.shape
    if isinstance(shape, Boolean):
        operands = (replace(operand, path=("", *operand.path)) for operand in shape.operands)
        shape = replace(shape, operands=tuple(operands))
    return replace(gate, path=("", *gate.path), parent=gate.parent and ("", *gate.parent), shape=shape)


def _prune_components(strategy: Strategy, paths: Collection[GatePath]) -> Strategy:
    """Keep the gates at `paths`, and the gates that they depend on."""
    required, pending = set(), list(paths)
    while pending:
        if (path := pending.pop()) not in required:
            required.add(path)
            pending += strategy.gates_by_path[path].dependencies
    return replace(strategy, gates=tuple(gate for gate in strategy.gates if gate.path in required))


def _get_version_key(source: GateElement) -> tuple[str, int]:
    """The shared and the tailored versions of a gate have one `gate_id`. Quadrants correspond by order."""
    if not (gate_id := _get_field(source.element, "gate_id")):
        return source.identifier, -1
    quadrants = source.element.findall("{*}Quadrant")
    return gate_id, 0 if source.quadrant is None else quadrants.index(source.quadrant)


def _lacks_file_name(element: Element) -> bool:
    """Return whether `element` is tailored to a file id but has no file name."""
    has_file_id = _get_field(element, "fcs_file_id").lstrip("0").isdecimal()
    return has_file_id and not _get_field(element, "fcs_file_filename")


def _match_file_names(tailored_names: set[str], headers: Mapping[str, EventFileHeader]) -> dict[str, str]:
    """Return, by sample, the name among `tailored_names` that its file has, else had as its $FIL, else ""."""
    file_names = {name: normalise_file_name(header.path.name) for name, header in headers.items()}
    unclaimed_names = tailored_names - set(file_names.values())
    for name, header in headers.items():
        if file_names[name] not in tailored_names:
            original_name = normalise_file_name(header.keywords.get("$FIL", ""))
            file_names[name] = original_name if original_name in unclaimed_names else ""
    return file_names


def _read_definition(element: Element) -> Mapping[str, Any]:
    """Return the JSON object in which Cytobank repeats a gate, with its plot's settings."""
    try:
        return dict(json.loads(_get_field(element, "definition")))
    except ValueError, TypeError:
        return {}


def _get_plot_limits(definition: Mapping[str, Any]) -> list[Interval]:
    """Return the channel values at the ends of each axis, if `definition` gives them."""
    try:
        scale = definition["scale"]
        axes = [scale[name] for name in "xy" if name in scale] or [scale]
        return [(float(axis["min"]), float(axis["max"])) for axis in axes]
    except ValueError, LookupError, TypeError:
        return []
