"""The top-level structure of the JSON that the report's scripts read."""

from typing import NotRequired

from halx.report.data.clusters import ClusterData, CurationData
from halx.report.data.encoding import JsonObject
from halx.report.data.gates import GatingData
from halx.report.data.quality import QualityData


class PageData(ClusterData):
    """An optional key is present only if the run has that result. Samples are in the order of the sample sheet."""

    study: str
    samples: list[str]
    stateMarkers: list[str]
    colours: JsonObject  # the colour scales and the categorical palette
    curation: CurationData
    events: JsonObject  # the subsample that is plotted on any two markers
    groupings: list[JsonObject]  # the sheet's columns that can colour the samples
    strata: list[tuple[str, list[int]]]
    embedding: str  # the display name of the method
    simulated: bool
    clustered: str  # the method of the source that `ClusterData` describes
    sources: dict[str, JsonObject]  # by method
    quality: QualityData
    comparisons: NotRequired[list[JsonObject]]
    means: NotRequired[JsonObject]  # each sample's marker means, for the state tests
    fdr: NotRequired[float]
    labGates: NotRequired[JsonObject]
    cellTypes: NotRequired[JsonObject]
    scores: NotRequired[JsonObject]
    gating: NotRequired[GatingData]
    variability: NotRequired[JsonObject]
