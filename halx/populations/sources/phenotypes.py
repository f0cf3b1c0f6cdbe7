"""The phenotypes of `gating.phenotypes`, which cytometree's thresholds define."""

from halx.populations.sources.cytometree import CYTOMETREE_SOURCE
from halx.populations.sources.registry import (
    CohortDescription,
    PopulationSource,
    SourceDefinition,
    register_source,
)

PHENOTYPES_SOURCE = PopulationSource(
    "phenotypes",
    title="Phenotypes",
    noun="phenotype",
    prefix="P",
    kind="phenotype",
    named=True,
    overlapping=True,
    part_of=CYTOMETREE_SOURCE.method,
)


def has_phenotypes(cohort: CohortDescription) -> bool:
    """Return whether `cohort` is gated, and its config names a phenotype table."""
    gating = cohort.config["gating"]
    return gating["enabled"] and "phenotypes" in gating


register_source(SourceDefinition(PHENOTYPES_SOURCE, sort_key=60, is_enabled=has_phenotypes))
