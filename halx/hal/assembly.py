"""The three stages of HAL-x training, in order: scaling, embedding and linkage.

`fit_model` runs them all. The workflow runs each stage as a rule, and stores its result for the next.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.hal.embedding import Embedding
from halx.hal.model import HalModel
from halx.hal.scaling import Scaling
from halx.hal.settings import EmbeddingSettings, LinkageSettings
from halx.hal.training import train_model
from halx.hal.training_set import TrainingSet


class FitResult(NamedTuple):
    """A trained model, and the embedding in which its leaves were found."""

    model: HalModel
    embedding: Embedding


def link_leaves(training_set: TrainingSet, embedding: Embedding, settings: LinkageSettings) -> HalModel:
    """Find the leaves in the `embedding` of `training_set`, and link them into a model according to `settings`."""
    return train_model(
        training_set.scaled_cells,
        embedding,
        training_set.scaling,
        training_set.markers,
        settings,
        training_set.seed,
    )


def fit_model(
    cells: NDArray[np.floating],
    markers: Sequence[str],
    scaling_method: str,
    embedding_settings: EmbeddingSettings,
    linkage_settings: LinkageSettings,
    seed: int,
) -> FitResult:
    """Run every stage on transformed, unscaled `cells` (cells, markers), whose columns are `markers`."""
    scaling = Scaling.from_cells(cells, scaling_method)
    training_set = TrainingSet.from_cells(cells, markers, scaling, seed)
    embedding = training_set.compute_embedding(embedding_settings)
    return FitResult(link_leaves(training_set, embedding, linkage_settings), embedding)
