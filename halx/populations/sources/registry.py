"""The registry from which rules, tables, the report and `halx predict` get the sources of populations."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from halx.cohort.config import Schema, load_config_schema
from halx.cohort.config_types import Config, DepthsConfig
from halx.cohort.sample_sheet import Sample
from halx.populations.source_files import SourceFiles
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.gates.gate_file import GateFile


@dataclass(frozen=True)
class PopulationSource:
    """The display names and traits of a source. Rules pass it to jobs, and the report's JSON has its fields."""

    method: str  # the `method` column's value, and the directory name under labels/ and work/
    title: str  # the method's display name
    noun: str  # the display name for one of its populations
    prefix: str  # the prefix of its population ids in the report
    kind: str  # the `kind` column's value in variability.tsv
    shared: bool = True  # a population has the same definition in every sample
    named: bool = False  # its populations are listed by name in population_counts.tsv
    overlapping: bool = False  # a cell can be in several populations
    nested: bool = False  # population names are paths, and exports give each cell's narrowest population
    truth: bool = False  # it can be the ground truth that other sources are scored against
    tested: bool = True  # its populations are compared between groups, and exported
    part_of: str = ""  # the method that variability.tsv lists it under, if not `method`


class CohortDescription(Protocol):
    """The part of `halx.pipeline.planning.cohort.Cohort` that a source can read before any job runs."""

    config: Config
    samples: Sequence[Sample]
    labelled_samples: Sequence[Sample]
    gate_file: GateFile | None

    def get_markers(self, *roles: str) -> list[str]:
        """Return the names of the panel's markers that have one of `roles`."""


@dataclass(frozen=True)
class PredictionRequest:
    """The inputs of `halx predict`: new `cells`, a saved `model`, and the `depths` to report.

    `run_directory` has the other files that the model's run saved, and `naming` is the path of that run's cluster
    names, which may not exist. Tables for the user go in `output_directory`.
    """

    cells: CellFiles
    model: Path
    run_directory: Path
    naming: Path
    depths: DepthsConfig
    output_directory: Path


@dataclass(frozen=True)
class SourceDefinition:
    """How a source takes part in a run.

    Attributes:
        source: Its display names and traits.
        sort_key: Its position in tables and in the report, lowest first.
        is_enabled: Whether a cohort has this source.
        validate: Raises HalxError, before any job runs, if a cohort's settings for the source are invalid.
        get_traits: The traits for a cohort, if they depend on its config.
        config_keys: The JSON schema of each config key that the source adds to those in `workflow/schemas`.
        uses_collect_rule: Whether its rules write work/<method>/shard<n>/, from which the rule `collect` makes
            its labels and leaf counts.
        predict: Writes the source's files for the new cells of `halx predict`, and returns whether the model's
            run had this source. Only sources that define it supply features to subject-level predictors.
    """

    source: PopulationSource
    sort_key: int
    is_enabled: Callable[[CohortDescription], bool]
    validate: Callable[[CohortDescription], object] | None = None
    get_traits: Callable[[CohortDescription], PopulationSource] | None = None
    config_keys: Mapping[str, Schema] = field(default_factory=dict)
    uses_collect_rule: bool = False
    predict: Callable[[PredictionRequest, SourceFiles], bool] | None = None


_definitions_by_method: dict[str, SourceDefinition] = {}


def register_source(definition: SourceDefinition) -> None:
    """Add `definition` to the registry. Raise ValueError if another source has its method or its id prefix."""
    source = definition.source
    for registered in _definitions_by_method.values():
        if source.method == registered.source.method or source.prefix == registered.source.prefix:
            raise ValueError(
                f'The source "{source.method}" has the method or prefix of "{registered.source.method}". '
                "Give it a unique `method` and `prefix`."
            )
    _definitions_by_method[source.method] = definition


def load_source_definitions() -> list[SourceDefinition]:
    """Import every module of this package, and return the registered definitions in order of `sort_key`."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return sorted(
        _definitions_by_method.values(),
        key=lambda definition: (definition.sort_key, definition.source.method),
    )


def list_sources(cohort: CohortDescription) -> list[PopulationSource]:
    """Return the sources that are enabled for `cohort`, with their traits for its config."""
    return [
        definition.get_traits(cohort) if definition.get_traits else definition.source
        for definition in load_source_definitions()
        if definition.is_enabled(cohort)
    ]


def build_config_schema() -> Schema:
    """Return the schema of a whole config: the keys in `workflow/schemas`, and every source's `config_keys`."""
    schema = load_config_schema()
    properties = dict(schema["properties"])
    for definition in load_source_definitions():
        properties |= definition.config_keys
    return {**schema, "properties": properties}
