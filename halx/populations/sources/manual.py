"""Manual labels, from the sample sheet's label files or from a column of the event files."""

from halx.populations.sources.registry import PopulationSource, SourceDefinition, register_source

MANUAL_SOURCE = PopulationSource(
    "manual",
    title="Manual",
    noun="manual gate",
    prefix="M",
    kind="gate",
    named=True,
    truth=True,
    tested=False,
)

register_source(
    SourceDefinition(MANUAL_SOURCE, sort_key=10, is_enabled=lambda cohort: bool(cohort.labelled_samples))
)
