"""Leaves as combinations of memberships."""

import numpy as np
import pytest

from halx.populations.overlaps import MembershipEncoder, collect_overlapping_labels
from halx.populations.store import read_leaves


@pytest.mark.parametrize("population_count", [1, 5, 70])
def test_leaves_decode_to_the_original_memberships_in_every_sample(tmp_path, population_count):
    rng = np.random.default_rng(population_count)
    truth = {}
    for sample in "abc":
        memberships = rng.random((300, population_count)) < rng.random()
        retained_mask = rng.random(300) < 0.8
        retained_mask[100:200] = False
        encoder = MembershipEncoder(retained_mask)
        for rows in (slice(0, 100), slice(100, 200), slice(200, 300)):
            encoder.add_block(rows, memberships[rows].T)
        encoder.write_labels(tmp_path / sample, sample)
        truth[sample] = memberships, retained_mask
    shards = [tmp_path / sample for sample in truth]
    leaf_memberships = collect_overlapping_labels(shards, tmp_path / "labels", tmp_path / "counts")
    for sample, (memberships, retained_mask) in truth.items():
        leaves = read_leaves(tmp_path / "labels", sample)
        assert ((leaves >= 0) == retained_mask).all()
        assert (leaf_memberships[leaves[retained_mask]] == memberships[retained_mask]).all()
