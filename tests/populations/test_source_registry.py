"""A source takes part in a run through its registration alone."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from halx.cohort.config import load_config, redact_paths
from halx.errors import HalxError
from halx.locations import PACKAGE_DIRECTORY, WORKFLOW_ROOT
from halx.pipeline.planning.loading import load_cohort
from halx.populations.sources import registry
from halx.populations.sources.registry import (
    PopulationSource,
    SourceDefinition,
    build_config_schema,
    register_source,
)

EXAMPLE_DEFINITION = SourceDefinition(
    PopulationSource("example", title="Example", noun="example", prefix="X", kind="example", named=True),
    sort_key=25,
    is_enabled=lambda cohort: "example" in cohort.config,
    config_keys={"example": {"type": "string", "format": "path"}},
)


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    """Discard whatever a test registers."""
    definitions = {definition.source.method: definition for definition in registry.load_source_definitions()}
    monkeypatch.setattr(registry, "_definitions_by_method", definitions)


def load_simulated_cohort(**settings):
    """Return the simulated study's cohort, with `settings` added to its config."""
    return load_cohort(load_config([], {"name": "x", "simulation": {}, **settings}, build_config_schema()))


def test_a_registered_source_is_enabled_by_its_config_key():
    register_source(EXAMPLE_DEFINITION)
    assert load_simulated_cohort().get_methods(named=True) == ["manual"]
    cohort = load_simulated_cohort(example="private/table.tsv", cell_types="human")
    assert cohort.get_methods(named=True) == ["manual", "example", "cell_types"]
    assert cohort.config["example"] == str(Path.cwd() / "private" / "table.tsv")
    assert redact_paths(cohort.config, build_config_schema())["example"] == "table.tsv"


def test_a_source_is_validated_only_if_it_is_enabled():
    def reject_cohort(cohort):
        """Raise `HalxError` for any `cohort`."""
        raise HalxError("example: invalid.")

    register_source(replace(EXAMPLE_DEFINITION, validate=reject_cohort))
    assert "example" not in load_simulated_cohort().get_methods()
    with pytest.raises(HalxError, match="example: invalid"):
        load_simulated_cohort(example="table.tsv")


@pytest.mark.parametrize("duplicate_field", [{"method": "gates"}, {"prefix": "L"}])
def test_a_duplicate_method_or_prefix_is_rejected(duplicate_field):
    source = replace(EXAMPLE_DEFINITION.source, **duplicate_field)
    with pytest.raises(ValueError, match='of "gates"'):
        register_source(replace(EXAMPLE_DEFINITION, source=source))


def test_every_source_module_has_a_rule_file_of_the_same_name():
    modules = {path.stem for path in (PACKAGE_DIRECTORY / "populations" / "sources").glob("*.py")}
    rule_files = {path.stem for path in (WORKFLOW_ROOT / "workflow" / "rules" / "sources").glob("*.smk")}
    assert modules - {"__init__", "registry"} == rule_files


def test_sources_load_without_numpy():
    program = (
        "import sys; sys.modules['numpy'] = None; "
        "from halx.populations.sources.registry import load_source_definitions; "
        "print(*(definition.source.method for definition in load_source_definitions()))"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert {"halx", "cytometree", "cell_types"} <= set(process.stdout.split())
