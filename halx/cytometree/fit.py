"""Fitting a gating tree to cells, by either method."""

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.aic_rule import build_paper_rule
from halx.cytometree.growth import grow_tree
from halx.cytometree.settings import TreeSettings
from halx.cytometree.tree import GatingTree
from halx.cytometree.valley_rule import ValleyRule


def fit_tree(
    cells: NDArray[np.floating], settings: TreeSettings, samples: NDArray[np.integer] | None = None
) -> GatingTree:
    """Fit a tree to `cells` (cells, markers) by `settings.method`.

    `samples` has each cell's sample index, from 0, if the valley method is fitted to a cohort.
    """
    if settings.method == "paper":
        split_rule = build_paper_rule(cells, settings.threshold, settings.skip_zeros)
    else:
        valley_rule = ValleyRule(cells, samples, settings.threshold)
        # This first tree is discarded: growing it records the rule's reference valleys.
        grow_tree(cells, valley_rule.scan_valleys, settings.min_leaf_cells, None)
        split_rule = valley_rule.propose_splits
    return grow_tree(cells, split_rule, settings.min_leaf_cells, settings.max_leaves, settings.first_markers)
