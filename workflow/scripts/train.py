"""Train the model on the downsample, and store it with the preprocessing that new files need."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from halx.hal.assembly import link_leaves
from halx.hal.embedding import Embedding
from halx.hal.model import HalModel
from halx.hal.scaling import Scaling, clip_outliers, is_dominated_by_outliers
from halx.hal.settings import LinkageSettings
from halx.hal.training_set import TrainingSet
from halx.io.archive import read_archive
from halx.numerics.arrays import Float32Array
from halx.numerics.moments import Moments
from halx.pipeline.job import run_job
from halx.populations.cluster_marker_names import name_nodes
from halx.preprocessing.ingest import read_pregate_fit
from halx.preprocessing.preparation import Preparation

logger = logging.getLogger("halx")


def build_node_names(model: HalModel, cells: Float32Array) -> list[str]:
    """Name each node of `model.tree` by the marker levels of its `cells` (cells, markers)."""
    leaf_labels, _ = model.classify_cells(cells)
    if is_dominated_by_outliers(Moments.from_cells(cells), cells):
        cells = clip_outliers(cells)
    return name_nodes(cells, leaf_labels, model.tree.leaves, model.tree.parent, model.markers)


def write_trained_model(
    downsample: Path,
    scaling: Path,
    embedding: Path,
    alignment: Path | None,
    pregate_fit: Path | None,
    preparation: Preparation,
    settings: Mapping[str, Any],
    seed: int,
    model: Path,
) -> None:
    """Train on `downsample`, `scaling` and `embedding`. `settings` has the fields of `LinkageSettings`.

    The file at `model` also stores `preparation`, `pregate_fit` and `alignment`, for `halx predict`.
    """
    metadata, downsample_arrays = read_archive(downsample)
    _, scaling_arrays = read_archive(scaling)
    _, embedding_arrays = read_archive(embedding)
    cells = downsample_arrays["cells"]
    training_set = TrainingSet.from_cells(
        cells, metadata["markers"], Scaling.from_arrays(scaling_arrays), seed
    )
    trained_model = link_leaves(training_set, Embedding(**embedding_arrays), LinkageSettings(**settings))

    cluster_count = trained_model.tree.count_clusters(trained_model.cv_score)
    logger.info("%d leaves; %d clusters at the automatic depth", trained_model.tree.n_leaves, cluster_count)
    trained_model.save(
        model,
        extra={
            "preparation": preparation.to_dict(),
            "pregate_fit": read_pregate_fit(pregate_fit),
            "alignment": json.loads(alignment.read_text()) if alignment else None,
            "names": build_node_names(trained_model, cells),
        },
    )


if __name__ == "__main__":
    run_job(snakemake, write_trained_model)
