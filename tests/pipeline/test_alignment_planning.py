"""Validation of the reference samples of batch alignment."""

from pathlib import Path

import pytest

from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.io.archive import write_archive
from halx.pipeline.planning.alignment import validate_alignment
from halx.pipeline.planning.cohort import Cohort


def build_cohort(references, extra_config=None, **columns):
    """Return a cohort aligned on `references`. Each of `columns` is a string with one character per sample."""
    rows = zip(*columns.values(), strict=True)
    samples = [
        Sample(f"s{index}", Path(), None, dict(zip(columns, row, strict=True)))
        for index, row in enumerate(rows)
    ]
    config = {"alignment": {"references": references}, "share": {"columns": []}, **(extra_config or {})}
    return Cohort(config, samples, preparation=None)


@pytest.mark.parametrize(
    ("references", "columns", "message"),
    [
        (["all"], {"group": "abab"}, 'needs a "batch" column'),
        (["s0", "S2"], {"batch": "1122"}, 'no sample "S2". Closest: "s2"'),
        (["s0", "s1"], {"batch": "1122"}, "no sample is from batch 2"),
        (
            ["all"],
            {"batch": "11112222", "group": "aaababbb"},
            'group "a" is 3 of the 4 references in batch "1"',
        ),
        (["s0", "s3"], {"batch": "1122", "group": "abab"}, "would remove real differences"),
    ],
)
def test_missing_or_confounded_references_are_rejected(references, columns, message):
    with pytest.raises(HalxError, match=message):
        validate_alignment(build_cohort(references, **columns))


def test_references_of_one_group_align_unbalanced_batches_unless_their_strata_differ():
    columns = {"batch": "11112222", "group": "aaababbb", "tissue": "xxxxyyyy"}
    validate_alignment(build_cohort(["s3", "s7"], **columns))
    stratified_config = {"comparison": {"column": "group", "within": "tissue"}}
    with pytest.raises(HalxError, match='tissue "x"'):
        validate_alignment(build_cohort(["s3", "s7"], stratified_config, **columns))


def test_a_model_trained_without_alignment_rejects_aligned_cells(tmp_path):
    write_archive(tmp_path / "model.npz", {"extra": {"alignment": None}}, {})
    with pytest.raises(HalxError, match="were not aligned"):
        validate_alignment(build_cohort(["all"], {"model": tmp_path / "model.npz"}, batch="12"))
