import numpy as np
import pytest

from halx.statistics.comparisons.planning import build_designs
from workflow.paper.analyses.folds import shuffle_groups

COMPARISON = {"column": "group", "case": "a", "control": "b"}


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_shuffle_keeps_the_design_and_changes_only_who_is_a_case(is_paired):
    sheet = [
        {
            "sample": f"{subject}{replicate}",
            "subject": str(subject),
            "batch": str(subject // 6),
            "group": "ab"[replicate if is_paired else subject % 3 == 0],
        }
        for subject in range(12)
        for replicate in range(2)
    ]
    (design,) = build_designs(sheet, COMPARISON)
    rng = np.random.default_rng(0)
    shuffles = np.array([shuffle_groups(design, rng) for _ in range(20)])
    assert ((shuffles[:, ::2] != shuffles[:, 1::2]) == is_paired).all()
    assert (shuffles.reshape(20, 2, 12).sum(axis=2) == sum(design.is_case) // 2).all()
    assert len(np.unique(shuffles, axis=0)) > 10
