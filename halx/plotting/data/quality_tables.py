"""The quality and alignment tables, as the arrays that the figures and the report both draw."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from halx.numerics.arrays import Float64Array

ALIGNMENT_STAGES = ("before", "after")


def compute_gate_losses(events: pd.DataFrame, pregates: pd.DataFrame) -> dict[str, Float64Array]:
    """Return, for each gate in `pregates`, the percentage of events that it removed from each row of `events`."""
    losses = {}
    for gate, gate_rows in pregates.groupby("gate", sort=False):
        removed_counts = gate_rows.groupby("sample").removed.sum().reindex(events["sample"])
        losses[str(gate)] = 100 * (removed_counts.to_numpy() / events.events.to_numpy())
    return losses


class BatchQuantiles(NamedTuple):
    """alignment_by_population.tsv as an array, with NaN where a batch lacks a population."""

    populations: list[str]
    markers: list[str]
    batches: list[str]
    levels: Float64Array  # of the quantiles, between 0 and 1
    values: Float64Array  # populations × markers × ALIGNMENT_STAGES × batches × levels, transformed

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Reshape `table`, the rows of alignment_by_population.tsv."""
        key_columns = ["population", "marker", "batch", "quantile"]
        keys = [table[column].unique() for column in key_columns]
        stage_columns = table.set_index(key_columns)[list(ALIGNMENT_STAGES)]
        complete_table = stage_columns.reindex(pd.MultiIndex.from_product(keys))
        values = complete_table.to_numpy(float).reshape(*map(len, keys), len(ALIGNMENT_STAGES))
        populations, markers, batches, levels = keys
        return cls(
            populations.tolist(), markers.tolist(), batches.tolist(), levels, np.moveaxis(values, 4, 2)
        )

    def compute_batch_ranges(self) -> Float64Array:
        """Return the range between batches, averaged over the quantiles (populations × markers × stages)."""
        is_finite = np.isfinite(self.values)
        maxima = np.max(self.values, axis=3, where=is_finite, initial=-np.inf)
        minima = np.min(self.values, axis=3, where=is_finite, initial=np.inf)
        ranges = np.where(is_finite.sum(axis=3) > 1, maxima - minima, np.nan)
        return ranges.sum(axis=3) / max(len(self.levels), 1)

    def select_largest_ranges(self, count: int) -> list[tuple[str, Float64Array]]:
        """Return the `count` pairs of population and marker whose batches differ most at either stage.

        Each is a title and its quantiles (stages × batches × levels).
        """
        ranges = np.nan_to_num(self.compute_batch_ranges()).max(axis=2)
        selected = []
        for flat_index in np.argsort(-ranges.ravel(), kind="stable")[:count]:
            population_index, marker_index = divmod(flat_index, len(self.markers))
            title = f"{self.markers[marker_index]} in {self.populations[population_index]}"
            selected.append((title, self.values[population_index, marker_index]))
        return selected
