"""The second pass over the files: assign each event its HAL-x leaf, which determines its cluster at every depth."""

import logging
from pathlib import Path

import numpy as np

from halx.hal.model import HalModel
from halx.populations.model import PREGATED_LEAF
from halx.populations.store import write_labels
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

logger = logging.getLogger(__name__)


def predict_shard(cells: CellFiles, model: Path, shard: Path) -> None:
    """Classify every event of `cells` with the file `model`, and write the leaves and outlier flags to `shard`."""
    cohort = CohortCells(cells)
    hal_model = HalModel.load(model)
    for sample in cohort.sample_names:
        retained_mask = cohort.get_retained_mask(sample)
        block_results = cohort.map_blocks(
            sample, lambda _, block: hal_model.classify_cells(block), hal_model.markers
        )
        leaves, is_outlier = map(np.concatenate, zip(*block_results, strict=True))
        leaves[~retained_mask] = PREGATED_LEAF
        write_labels(shard, sample, {"leaf": leaves, "outlier": is_outlier & retained_mask})
        logger.info("%s: %d events labelled", sample, len(leaves))
