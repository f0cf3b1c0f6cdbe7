"""The batches' contributions to each population, against values computed by hand."""

import numpy as np
import pytest

from halx.populations.model import Population
from halx.quality.batches import build_batch_table


def test_a_population_from_mostly_one_batch_is_flagged_whatever_the_sizes_of_files_and_batches():
    counts = np.array([[5000, 4500, 500], [50, 45, 5], [5, 0, 5]])
    populations = [Population(leaf, "", (leaf,)) for leaf in range(3)]
    table = build_batch_table(counts, counts.sum(axis=1), ["x", "x", "y"], populations)
    batch_rows = table[table.batch == "x"]
    assert batch_rows.share.tolist() == pytest.approx([1 / 2, 1, 1 / 11])
    assert batch_rows.imbalance.tolist() == pytest.approx([0, 1, 9 / 11])
    assert batch_rows.flagged.tolist() == ["no", "yes", "yes"]
