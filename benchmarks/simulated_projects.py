"""Simulated studies on disk, laid out as a user's project: FCS files, sample sheet, panel and config."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from halx.cohort.config import resolve_config
from halx.cohort.simulated_events import CHANNELS, simulate_events, write_simulated_fcs
from halx.cohort.simulation import build_study_panel, write_study
from halx.numerics.sampling import create_sample_rng
from tests.support.configs import DEFAULT_ANALYSIS

PAPER_SIZE = {"cases": 49, "controls": 26, "cells": 25_900_000}
ONE_TISSUE = {"tissues": ["PBMC"], "controls": 0}
LINEAGE_MARKERS = ("CD45", "CD3", "CD4", "CD8", "CD19", "CD14", "CD16", "CD66b")


class StudyShape(NamedTuple):
    """The arguments of `write_project` for one size of study."""

    simulation: Mapping[str, Any]
    settings: Mapping[str, Any]
    marker_count: int | None = None


STUDY_SHAPES = {
    "3 files of 300 events": StudyShape(ONE_TISSUE | {"cases": 3, "cells": 900}, {}),
    "the default study, 54 files": StudyShape({}, DEFAULT_ANALYSIS),
    "1,000 files of 2,000 events": StudyShape(
        {"cases": 250, "controls": 250, "cells": 2_000_000}, DEFAULT_ANALYSIS
    ),
    "one file of 2 × 10⁷ events": StudyShape(
        ONE_TISSUE | {"cases": 1, "cells": 20_000_000}, {"pregates": DEFAULT_ANALYSIS["pregates"]}
    ),
    "2 million events, 8 markers": StudyShape({"cells": 2_000_000}, DEFAULT_ANALYSIS, marker_count=8),
    "2 million events, 60 markers": StudyShape({"cells": 2_000_000}, DEFAULT_ANALYSIS, marker_count=60),
}


def build_resized_panel(marker_count: int) -> tuple[list[dict[str, str]], Callable[..., None]]:
    """Return a panel of `marker_count` markers, and the function with which `write_study` writes its samples.

    A smaller panel retains the lineage markers first. A larger one adds noisy second stains of existing markers.
    """
    full_panel = build_study_panel()
    retained_rows = sorted(full_panel, key=lambda row: row["marker"] not in LINEAGE_MARKERS)[:marker_count]
    duplicated_rows = retained_rows[: marker_count - len(retained_rows)]
    panel = list(retained_rows)
    for row in duplicated_rows:
        name = f"second_{row['marker']}"
        panel.append(row | {"marker": name, "channel": name})
    marker_channels = {row["channel"] for row in full_panel}
    other_channels = [channel for channel in CHANNELS if channel not in marker_channels]
    source_channels = other_channels + [row["channel"] for row in retained_rows + duplicated_rows]
    source_columns = [CHANNELS.index(channel) for channel in source_channels]
    output_channels = other_channels + [row["channel"] for row in panel]
    first_duplicate_column = len(source_columns) - len(duplicated_rows)

    def write_sample(
        path: Path, sheet_row: dict[str, str], event_count: int, batch_effect: float, seed: int
    ) -> None:
        """Write the simulated sample of `sheet_row` to `path`, with the resized panel's channels."""
        rng = create_sample_rng(seed, sheet_row["sample"])

        def resize_block(events: np.ndarray) -> np.ndarray:
            events = events.take(source_columns, axis=1)
            noise = rng.random((len(events), len(duplicated_rows)), np.float32)
            events[:, first_duplicate_column:] *= 0.5 + noise
            return events

        blocks = map(resize_block, simulate_events(sheet_row, event_count, batch_effect, seed))
        write_simulated_fcs(path, blocks, event_count, output_channels)

    return panel, write_sample


def write_project(
    directory: Path, simulation: Mapping[str, Any], marker_count: int | None = None, **settings: Any
) -> Path:
    """Write a simulated study and its config to `directory`, and return the config's path.

    `simulation` is the config section that sizes the study, and `settings` are the config's other keys. If
    `directory`/data already has a study, only the config is written.
    """
    data_directory = directory / "data"
    if not (data_directory / "samples.tsv").exists():
        data_directory.mkdir(parents=True, exist_ok=True)
        resolved = resolve_config({"name": "study", "simulation": dict(simulation)})["simulation"]
        panel = build_resized_panel(marker_count) if marker_count else None
        write_study(data_directory, resolved, 0, os.process_cpu_count() or 1, panel)
    config = {"name": "study", "samples": "data/samples.tsv", "panel": "data/panel.tsv", **settings}
    config_path = directory / "config.yaml"
    config_path.write_text(json.dumps(config))
    return config_path
