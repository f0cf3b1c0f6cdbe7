"""Subclusters: HAL-x run again within each population that `subclusters` names."""

from halx.cohort.phenotype_table import find_marker
from halx.populations.labelling.plans import SubclusterRequest
from halx.populations.sources.registry import (
    CohortDescription,
    PopulationSource,
    SourceDefinition,
    register_source,
)

SUBCLUSTERS_SOURCE = PopulationSource(
    "subclusters",
    title="Subclusters",
    noun="subcluster",
    prefix="S",
    kind="subcluster",
    named=True,
    overlapping=True,
)


def build_subcluster_requests(cohort: CohortDescription) -> tuple[SubclusterRequest, ...]:
    """Return the `subclusters` of `cohort` with the panel's marker names, which default to the type markers."""
    if not cohort.samples:
        return ()
    all_markers = cohort.get_markers("type", "state")
    requests = []
    for entry in cohort.config.get("subclusters", ()):
        markers = [find_marker(name, all_markers) for name in entry.get("markers", ())] or cohort.get_markers(
            "type"
        )
        requests.append(SubclusterRequest(entry["of"], tuple(dict.fromkeys(markers))))
    return tuple(requests)


register_source(
    SourceDefinition(
        SUBCLUSTERS_SOURCE,
        sort_key=70,
        is_enabled=lambda cohort: bool(cohort.config.get("subclusters")),
        validate=build_subcluster_requests,
    )
)
