"""Named cell types, from a table of marker logic or learnt from labelled cells."""

from functools import partial

from halx.cohort.cell_type_table import BUILT_IN_TABLES, get_type_table_path, read_type_table
from halx.errors import HalxError, log_warning
from halx.io.archive import read_metadata
from halx.populations.labelling.plans import CellTypePlan
from halx.populations.source_files import SourceFiles
from halx.populations.sources.lab_gates import LAB_GATES_SOURCE
from halx.populations.sources.registry import (
    CohortDescription,
    PopulationSource,
    PredictionRequest,
    SourceDefinition,
    register_source,
)

CELL_TYPES_SOURCE = PopulationSource(
    "cell_types",
    title="Cell types",
    noun="cell type",
    prefix="T",
    kind="cell type",
    named=True,
    overlapping=True,
    nested=True,
)


def build_cell_type_plan(cohort: CohortDescription, warn_unsupported: bool = False) -> CellTypePlan:
    """Return how the types of `cohort` are fitted. Raise HalxError if `cell_types` cannot be satisfied.

    With `warn_unsupported`, log the types in a user's table that the panel cannot distinguish.
    """
    setting = cohort.config.get("cell_types")
    if not setting or not cohort.samples:
        return CellTypePlan()
    if isinstance(setting, str):
        definitions, unsupported_types = read_type_table(
            get_type_table_path(setting), cohort.get_markers("type")
        )
        if warn_unsupported and unsupported_types and setting not in BUILT_IN_TABLES:
            log_warning(f"cell_types: the type markers cannot tell {', '.join(unsupported_types)}.")
        return CellTypePlan(definitions=tuple(definitions))
    if setting["learn"] == LAB_GATES_SOURCE.method:
        training_samples = tuple(cohort.gate_file.strategies) if cohort.gate_file else ()
        reason_if_empty = "`gates` names no file"
    else:
        training_samples = tuple(sample.name for sample in cohort.labelled_samples)
        reason_if_empty = "no sample has labels"
    if not training_samples:
        raise HalxError(f"cell_types: there is nothing to learn from, as {reason_if_empty}.")
    return CellTypePlan(truth_method=setting["learn"], training_samples=training_samples)


def predict_cell_types(request: PredictionRequest, files: SourceFiles) -> bool:
    """Write the `files` of the `request`'s cells, and return True, if its run saved types for the model's markers."""
    types = request.run_directory / "cell_types.npz"
    if not types.is_file():
        return False
    metadata = read_metadata(types)
    if metadata["preparation"]["markers"] != read_metadata(request.model)["extra"]["preparation"]["markers"]:
        return False

    from halx.populations.labelling.cell_types import apply_types, build_type_populations
    from halx.populations.store import write_leaf_counts, write_populations

    apply_types(request.cells, types, files.labels)
    write_leaf_counts(files.labels, files.leaf_counts)
    write_populations(files.populations, build_type_populations(metadata["names"]))
    return True


register_source(
    SourceDefinition(
        CELL_TYPES_SOURCE,
        sort_key=30,
        is_enabled=lambda cohort: "cell_types" in cohort.config,
        validate=partial(build_cell_type_plan, warn_unsupported=True),
        uses_collect_rule=True,
        predict=predict_cell_types,
    )
)
