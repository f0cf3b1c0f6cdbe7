"""The gates of the lab's FlowJo workspace or Gating-ML file."""

from halx.populations.sources.registry import PopulationSource, SourceDefinition, register_source

LAB_GATES_SOURCE = PopulationSource(
    "gates",
    title="The lab's gates",
    noun="lab gate",
    prefix="L",
    kind="gate",
    named=True,
    overlapping=True,
    truth=True,
)

register_source(
    SourceDefinition(LAB_GATES_SOURCE, sort_key=40, is_enabled=lambda cohort: "gates" in cohort.config)
)
