"""A FlowJo workspace or Gating-ML file, read for a cohort's files. Nothing here needs NumPy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, parse

from halx.errors import HalxError, raise_if_problems
from halx.io.file_parts import EventSource, get_source_path
from halx.io.formats import EventFileHeader, read_header
from halx.preprocessing.gates.cytobank import CytobankExport, is_cytobank_export
from halx.preprocessing.gates.elements import get_tag
from halx.preprocessing.gates.flowjo import read_workspace_strategy
from halx.preprocessing.gates.gating_ml import read_gating_ml
from halx.preprocessing.gates.model import GatePath, Strategy
from halx.preprocessing.gates.names import build_names, find_gate
from halx.preprocessing.gates.resolution import get_time_step, resolve_for_file
from halx.preprocessing.gates.sample_matching import match_samples

MAX_LISTED_SAMPLES = 10


class UnresolvedGate(NamedTuple):
    """The gate `name`, which cannot be applied to `samples`, and the `reason`."""

    name: str
    reason: str
    samples: tuple[str, ...]

    def describe(self) -> str:
        """Return a sentence with the gate's name, up to `MAX_LISTED_SAMPLES` samples and the reason."""
        samples = ", ".join(self.samples[:MAX_LISTED_SAMPLES])
        if (omitted_count := len(self.samples) - MAX_LISTED_SAMPLES) > 0:
            samples += f" and {omitted_count} more"
        return f'"{self.name}" is unresolved in {samples}: it {self.reason}.'


@dataclass(frozen=True)
class GateFile:
    """`paths` are the gates that are populations. `strategies` has each sample that the file covers."""

    paths: tuple[GatePath, ...]
    strategies: Mapping[str, Strategy]

    @cached_property
    def names(self) -> dict[GatePath, str]:
        """The population name of each gate path."""
        return build_names(self.paths)

    def get_strategy(self, sample: str) -> Strategy:
        """Return the gating strategy of `sample`, or an empty strategy if it has none."""
        return self.strategies.get(sample, Strategy())

    def list_unresolved(self, paths: Iterable[GatePath]) -> Iterator[UnresolvedGate]:
        """Yield each gate at `paths` once for each reason that leaves it unresolved in a covered sample."""
        for path in paths:
            samples_by_reason = defaultdict(list)
            for sample, strategy in self.strategies.items():
                if reason := strategy.get_unresolved_reason(path):
                    samples_by_reason[reason].append(sample)
            for reason, samples in samples_by_reason.items():
                yield UnresolvedGate(self.names[path], reason, tuple(samples))

    def validate_pregates(self, pregate_names: Sequence[str]) -> None:
        """Raise unless each of `pregate_names` is one gate that is resolved in every sample."""
        paths = [find_gate(name, self.names) for name in pregate_names]
        raise_if_problems(
            f"pregates: {gate.describe()} Correct the gate and save the file again, or remove this pre-gate."
            for gate in self.list_unresolved(paths)
        )


def read_gate_file(path: Path, files: Mapping[str, EventSource], allow_unmatched: bool = False) -> GateFile:
    """Read the gates at `path` for `files`, by sample name.

    One error names every sample that a workspace lacks, unless `allow_unmatched`.
    """
    try:
        root = parse(path).getroot()
    except (OSError, ParseError) as error:
        raise HalxError(
            f"{path}: cannot be read as a FlowJo 10 workspace or Gating-ML 2.0 ({error})."
        ) from None
    headers = {name: read_header(get_source_path(events)) for name, events in files.items()}
    if get_tag(root) == "Gating-ML" and "v2.0" in root.tag:
        gate_file = _read_document(root, headers)
    elif get_tag(root) == "Workspace" and root.find("SampleList") is not None:
        matches = match_samples(root.findall("SampleList/Sample"), headers)
        problems = matches.ambiguous if allow_unmatched else matches.unmatched | matches.ambiguous
        raise_if_problems(f"{path.name}: {problem}" for problem in problems.values())
        gate_file = _read_workspace(matches.elements, headers)
    else:
        raise HalxError(
            f"{path}: is neither a FlowJo 10 workspace (.wsp) nor Gating-ML 2.0. Export it as one."
        )
    if not gate_file.paths:
        raise HalxError(f"{path.name}: has no gate for these samples.")
    return gate_file


def _read_workspace(elements: Mapping[str, Element], headers: Mapping[str, EventFileHeader]) -> GateFile:
    """Read the FlowJo sample `elements` and resolve them against `headers`, both keyed by sample name."""
    strategies = {
        name: resolve_for_file(read_workspace_strategy(elements[name], get_time_step(header)), header)
        for name, header in headers.items()
        if name in elements
    }
    paths = dict.fromkeys(gate.path for strategy in strategies.values() for gate in strategy.gates)
    return GateFile(tuple(paths), strategies)


def _read_document(root: Element, headers: Mapping[str, EventFileHeader]) -> GateFile:
    """Read the Gating-ML document `root` and resolve it against each sample's header in `headers`."""
    strategy = read_gating_ml(root)
    if is_cytobank := is_cytobank_export(root):
        export = CytobankExport(root, strategy)
        paths = export.paths
        strategies = export.build_strategies(headers)
    else:
        paths = tuple(strategy.gates_by_path)
        strategies = dict.fromkeys(headers, strategy)
    resolved_strategies = {
        name: resolve_for_file(strategies[name], header, has_time_unit=is_cytobank)
        for name, header in headers.items()
    }
    return GateFile(paths, resolved_strategies)
