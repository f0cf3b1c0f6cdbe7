"""A file that is too large for one shard is divided between a job's threads."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from halx import HalX
from halx.cohort import shards
from halx.cohort.config import resolve_config
from halx.cohort.simulation import write_study
from halx.io.archive import read_archive
from halx.numerics import threads
from halx.pipeline.planning.loading import load_cohort
from halx.populations.depths import cut_tree
from halx.populations.labelling.hal import predict_shard
from halx.populations.medians import compute_shard_medians
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations, write_leaf_counts
from halx.preprocessing import cohort_cells
from halx.preprocessing.cleaning.pregating import apply_pregates
from halx.preprocessing.ingest import compute_cohort_moments, ingest_samples
from halx.preprocessing.sample_cells import SampleCells


def simulate_cohort(directory, file_count, event_count):
    """Write `file_count` simulated files with `event_count` events in total to `directory`, and load the cohort."""
    simulation = {
        "cases": file_count,
        "controls": 0,
        "cells": event_count,
        "tissues": ["PBMC"],
        "batch_effect": 0,
    }
    write_study(directory, simulation, seed=0)
    tables = {key: str(directory / f"{key}.tsv") for key in ("samples", "panel")}
    return load_cohort(resolve_config({"name": "x", "pregates": ["dead"], **tables}))


@pytest.mark.parametrize(("file_count", "expected_threads"), [(1, [4]), (8, [1, 1, 1, 1])])
def test_only_an_oversized_shard_requests_several_threads(
    tmp_path, monkeypatch, file_count, expected_threads
):
    cohort = simulate_cohort(tmp_path, file_count, 8000)
    total_cost_gb = sum(path.stat().st_size / 1e9 + 0.001 for path in cohort.event_sources.values())
    monkeypatch.setattr(shards, "MAX_SHARD_GB", total_cost_gb / 3)
    thread_counts = [
        cohort.shards.get_thread_count({"shard": shard}) for shard in cohort.shards.shard_indices
    ]
    assert thread_counts == expected_threads


def test_threads_give_the_moments_labels_and_medians_of_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cohort_cells, "EVENTS_PER_TASK", cohort_cells.BLOCK_EVENTS)
    monkeypatch.setattr(threads, "get_thread_count", lambda: 3)
    cohort = simulate_cohort(tmp_path, 1, 3 * cohort_cells.EVENTS_PER_TASK + 7)
    [sample] = cohort.samples
    sample_cells = SampleCells(sample.file, cohort.preparation)
    events = sample_cells.read_cells()
    retained_mask = apply_pregates(sample_cells).retained_mask

    ingested = tmp_path / "ingested.npz"
    ingest_samples(cohort.get_raw_cell_files("type"), ingested)
    expected_variance = events[retained_mask].var(axis=0, dtype=float)
    np.testing.assert_allclose(compute_cohort_moments([ingested]).variance, expected_variance)

    model = tmp_path / "model.npz"
    estimator = HalX().fit(pd.DataFrame(events[:2000], columns=cohort.get_markers("type")))
    estimator.save(model)
    cells = replace(cohort.get_raw_cell_files("type"), ingested=(ingested,))
    source = SourceFiles.from_results(tmp_path, "halx")
    predict_shard(cells, model, source.labels)
    leaves = read_leaves(source.labels, sample.name)
    np.testing.assert_array_equal(
        leaves, np.where(retained_mask, estimator.predict(events, cv_score=0.5), -1)
    )

    depths = {"cv_scores": [], "clusters": [5]}
    cut_tree(model, depths, None, source.populations, tmp_path / "tree.tsv", tmp_path / "naming.json")
    write_leaf_counts(source.labels, source.leaf_counts)
    compute_shard_medians(cells, [source], tmp_path / "medians.npz")
    expected_medians = [
        np.median(events[np.isin(leaves, cluster.leaves)], axis=0)
        for cluster in read_populations(source.populations).list_distinct()
    ]
    np.testing.assert_array_equal(read_archive(tmp_path / "medians.npz")[1]["halx/0"], expected_medians)
