"""The types of the parameters that the papers' rules pass to their functions. Importable without NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict


class RuntimeLimits(TypedDict):
    """`paper.runtime`: the cell counts to time, and the caps on CPU seconds and resident gigabytes."""

    sizes: list[int]
    cap_seconds: float
    cap_gb: float


@dataclass(frozen=True)
class TimedSeries:
    """A series of HAL-x's Fig 5: `method` with its `options`, shown as `label`."""

    label: str
    method: str
    options: Mapping[str, Any]
    is_downsampled: bool = False  # whether it trains on the paper's downsample


class DataSummary(TypedDict):
    """A data set as the page describes it: its full `label`, a `brief` one, its `kind` and its `credit`."""

    label: str
    brief: str
    kind: str
    credit: str


class LevineRun(TypedDict):
    """The outputs of a HAL-x run on a Levine set. `manual` and `labels` are directories of label files."""

    scores: Path
    model: Path
    manual: Path
    labels: Path


class LevineColumn(TypedDict):
    """A column of HAL-x's Table 1: a Levine sample, and the results of each method on it."""

    title: str
    data_label: str
    sample: str
    matrices: Path
    runs: dict[str, LevineRun]  # by "paper" and "defaults"
    peers: dict[str, Path | None]  # each variant's labels, or None if it has not been run


class LupusRun(TypedDict):
    """The outputs of a run on the lupus cohort, and the HAL-x `settings` that it used."""

    embedding_sample: Path
    model: Path
    populations: Path
    leaf_counts: Path
    auc: Path
    drivers: Path
    settings: Mapping[str, Any]


class FlowcapSet(TypedDict):
    """A column of cytometree's Table 2: a FlowCAP set's samples and the directories of their labels."""

    title: str
    data_label: str
    samples: list[str]
    manual: Path
    labels: dict[str, Path]  # by method


class GatingTreeFiles(TypedDict):
    """The archives of a cytometree run: its `gates`, and the `subsample` of cells to plot."""

    gates: Path
    subsample: Path
