import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from flowio import FlowData

from halx.cohort.simulated_populations import PLANTED_SHIFT
from halx.cohort.simulation import build_study_sheet, write_study
from halx.errors import HalxError

SETTINGS = {"cases": 12, "controls": 12, "cells": 150_000, "tissues": ["PBMC", "PMN"], "batch_effect": 0.1}


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Return the directory of a simulated study with SETTINGS."""
    directory = tmp_path_factory.mktemp("study")
    write_study(directory, SETTINGS, seed=1)
    return directory


@pytest.fixture(scope="module")
def events(study_directory):
    """Return every event in `study_directory`, read with FlowIO and joined to its sample's and population's rows."""
    sheet = pd.read_csv(study_directory / "samples.tsv", sep="\t")
    markers = pd.read_csv(study_directory / "panel.tsv", sep="\t").set_index("channel").marker
    files = [FlowData(study_directory / file) for file in sheet.file]
    frames = [pd.DataFrame(file.as_array(preprocess=False), columns=file.pnn_labels) for file in files]
    events = pd.concat(frames, keys=sheet.file, names=["file"]).reset_index("file").rename(columns=markers)
    return events.merge(sheet).merge(pd.read_csv(study_directory / "populations.tsv", sep="\t"), how="left")


def test_files_vary_in_size_and_sum_to_the_requested_cell_count(events):
    event_counts = events.groupby("sample").size()
    assert (len(event_counts), event_counts.sum()) == (48, 150_000)
    assert event_counts.max() > 2 * event_counts.min()


def test_groups_are_balanced_over_batches(events):
    assert events.groupby(["batch", "group"]).subject.nunique().tolist() == [4] * 6


def test_negative_markers_are_mostly_exact_zeros(events):
    t_cells = events[events.population == "Naive CD4 T cells"]
    assert 0.5 < (t_cells.CD19 == 0).mean() < 0.9
    assert np.arcsinh(t_cells.CD4.median() / 5) == pytest.approx(3.6, abs=0.25)


def test_unlabelled_events_are_beads_dead_cells_and_doublets(events):
    relative_dna = events.Ir191Di / events.Ir191Di.median()
    is_artefact = (events.Ce140Di > 100) | (events.Pt195Di > 30) | (relative_dna > 1.55)
    assert (events.label == 0).mean() == pytest.approx(0.07, abs=0.005)
    assert is_artefact[events.label == 0].mean() > 0.95
    assert is_artefact[events.label > 0].mean() < 0.02


def test_the_rarest_population_is_one_in_a_thousand(events):
    assert events[events.tissue == "PBMC"].population.value_counts(normalize=True).min() < 0.0015


def test_the_shift_is_in_the_planted_subset_and_not_in_its_siblings(events):
    by_subject = events[events.tissue == "PMN"].groupby(["population", "group", "subject"])
    means = np.arcsinh(by_subject[list(PLANTED_SHIFT)].median() / 5).groupby(["population", "group"]).mean()
    shift = means.xs("lupus", level="group") - means.xs("healthy", level="group")
    sibling_shift = shift.loc["CD177+ neutrophils"]
    # Tolerances are four standard errors at 12 subjects a group. A donor's gains cancel between its populations.
    assert sibling_shift.abs().max() < 0.15
    assert (shift.loc["Aged neutrophils"] - sibling_shift).to_dict() == pytest.approx(PLANTED_SHIFT, abs=0.12)


def test_a_seed_gives_the_same_bytes_with_any_thread_count(study_directory, tmp_path):
    write_study(tmp_path, SETTINGS, seed=1, threads=2)
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in study_directory.iterdir())


def test_more_files_than_cells_is_rejected():
    with pytest.raises(HalxError, match="10 cells cannot fill 48 files"):
        build_study_sheet(SETTINGS | {"cells": 10})


def test_the_sheet_needs_no_numpy():
    code = "import sys, halx.cohort.simulation; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
