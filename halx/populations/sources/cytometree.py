"""The leaves of cytometree's gating tree."""

from dataclasses import replace

from halx.cohort.config_types import GatingConfig
from halx.cohort.phenotype_table import find_marker, read_phenotypes
from halx.cytometree.settings import TreeSettings
from halx.errors import HalxError
from halx.locations import WORKFLOW_ROOT
from halx.populations.labelling.plans import GatingPlan
from halx.populations.sources.registry import (
    CohortDescription,
    PopulationSource,
    SourceDefinition,
    register_source,
)

CYTOMETREE_SOURCE = PopulationSource(
    "cytometree", title="cytometree", noun="gated population", prefix="G", kind="leaf"
)

# The defaults of `gating.max_leaves`.
MAX_SHARED_TREE_LEAVES = 64
MAX_SAMPLE_TREE_LEAVES = 1000
MAX_LEVEL_COUNT = 3
BUILT_IN_PHENOTYPE_TABLES = {"t_cells": WORKFLOW_ROOT / "resources" / "phenotypes" / "t_cells.tsv"}


def uses_shared_tree(gating: GatingConfig) -> bool:
    """Return whether the `gating` settings fit one tree for the cohort, rather than one for each sample."""
    return gating["method"] == "valley" and not gating["per_sample"]


def get_gating_traits(cohort: CohortDescription) -> PopulationSource:
    """Return the source's traits for `cohort`: leaves are comparable between samples only in a shared tree."""
    return replace(CYTOMETREE_SOURCE, shared=uses_shared_tree(cohort.config["gating"]))


def build_gating_plan(cohort: CohortDescription) -> GatingPlan:
    """Return the `gating` settings of `cohort` with the panel's marker names. Raise HalxError if they are invalid."""
    gating = cohort.config["gating"]
    if not gating["enabled"]:
        return GatingPlan()
    type_markers = cohort.get_markers("type")
    all_markers = cohort.get_markers("type", "state")
    table = gating.get("phenotypes")
    phenotypes = read_phenotypes(BUILT_IN_PHENOTYPE_TABLES.get(table, table), all_markers) if table else {}
    try:
        level_counts = {find_marker(marker, all_markers): count for marker, count in gating["levels"].items()}
        settings = _build_tree_settings(gating, type_markers)
    except HalxError as error:
        raise HalxError(f"gating, in the config: {error}") from None
    used_markers = set(level_counts)
    for name, levels in phenotypes.items():
        used_markers.update(levels)
        for marker, level in levels.items():
            if level > level_counts.get(marker, MAX_LEVEL_COUNT):
                raise HalxError(
                    f'{table}: "{name}" asks for {marker}++, but gating.levels gives it 2 levels.'
                )
    return GatingPlan(
        settings=settings,
        markers=type_markers + [marker for marker in cohort.get_markers("state") if marker in used_markers],
        type_marker_count=len(type_markers),
        level_counts=level_counts,
        phenotypes=tuple(phenotypes.items()),
        has_shared_tree=uses_shared_tree(gating),
        max_cells=gating["cells"],
        seed=cohort.config["seed"],
    )


def _build_tree_settings(gating: GatingConfig, type_markers: list[str]) -> TreeSettings:
    """Convert the `gating` section to `TreeSettings`, with its `first_markers` as indices in `type_markers`."""
    default_max_leaves = MAX_SHARED_TREE_LEAVES if uses_shared_tree(gating) else MAX_SAMPLE_TREE_LEAVES
    return TreeSettings(
        method=gating["method"],
        threshold=gating["threshold"],
        min_cells=gating.get("min_cells"),
        max_leaves=gating.get("max_leaves", default_max_leaves),
        first_markers=[
            type_markers.index(find_marker(marker, type_markers)) for marker in gating["first_markers"]
        ],
        skip_zeros=gating["skip_zeros"],
    )


register_source(
    SourceDefinition(
        CYTOMETREE_SOURCE,
        sort_key=50,
        is_enabled=lambda cohort: cohort.config["gating"]["enabled"],
        validate=build_gating_plan,
        get_traits=get_gating_traits,
        uses_collect_rule=True,
    )
)
