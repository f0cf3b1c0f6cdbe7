"""The scaled cells on which HAL-x trains, and their embedding.

This module imports no linkage code, so the `embed` rule stays current when that code changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from halx.hal.embedding import Embedding, compute_embedding
from halx.hal.scaling import Scaling
from halx.hal.settings import EmbeddingSettings
from halx.numerics.arrays import Float32Array


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Scaled cells of shape (cells, markers): the input of the embedding and linkage stages."""

    scaled_cells: Float32Array
    markers: Sequence[str]
    scaling: Scaling
    seed: int

    @classmethod
    def from_cells(
        cls, cells: NDArray[np.floating], markers: Sequence[str], scaling: Scaling, seed: int
    ) -> Self:
        """Apply `scaling` to transformed `cells` (cells, markers). `seed` seeds both later stages."""
        return cls(scaling.scale_cells(cells), markers, scaling, seed)

    def compute_embedding(self, settings: EmbeddingSettings) -> Embedding:
        """Embed up to `settings.cells` of the cells in two dimensions."""
        return compute_embedding(self.scaled_cells, settings, self.seed)
