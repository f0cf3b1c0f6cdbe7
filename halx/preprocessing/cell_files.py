"""The files from which a job reads its cells. Rules pass this as a parameter, so it must not import NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from halx.cohort.shards import select_shard_samples
from halx.io.file_parts import EventSource
from halx.preprocessing.alignment.stored_format import StoredAlignment
from halx.preprocessing.preparation import Preparation


@dataclass(frozen=True)
class CellFiles:
    """The arguments of a `CohortCells`.

    Attributes
    ----------
    files : each sample's events, by sample name.
    preparation : the compensation, transforms and pre-gates to apply.
    n_shards : the number of jobs over which the samples are distributed.
    ingested : ingest's archive for each shard, with the pre-gate masks and the type markers' moments.
    checked : ingest's archive for each shard's state markers.
    alignment : the path of this run's fitted alignment, a saved model's alignment, or None for no alignment.
    batches : each sample's batch, by sample name. Required with `alignment`.
    """

    files: Mapping[str, EventSource]
    preparation: Preparation
    n_shards: int = 1
    ingested: tuple[Path, ...] = ()
    checked: tuple[Path, ...] = ()
    alignment: Path | StoredAlignment | None = None
    batches: Mapping[str, str] = field(default_factory=dict)

    def select_shard(self, wildcards: Any) -> Self:
        """Return the samples and archives of the shard whose index is in Snakemake's `wildcards`."""
        shard_index = int(wildcards["shard"])
        return replace(
            self,
            files=select_shard_samples(self.files, shard_index, self.n_shards),
            n_shards=1,
            ingested=self.ingested[shard_index : shard_index + 1],
            checked=self.checked[shard_index : shard_index + 1],
            batches=select_shard_samples(self.batches, shard_index, self.n_shards),
        )
