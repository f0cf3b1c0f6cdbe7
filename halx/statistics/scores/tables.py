"""The tables of every source's scores against the manual labels or the lab's gates."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from halx.errors import HalxError, log_warning
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_rows
from halx.numerics.arrays import Int16Array, Int64Array
from halx.populations.curation import CURATED_DEPTH
from halx.populations.model import PREGATED_LEAF, Populations, build_cv_score_column, count_cells
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations
from halx.statistics.scores.agreement import compute_f_measure, compute_mean_f1

METRICS = {"mean_f1": compute_mean_f1, "f_measure": compute_f_measure}


class ScoreRow(NamedTuple):
    """A row of scores_by_depth.tsv. The fields before `is_main_depth` are the columns, in order."""

    sample: str
    method: str
    cv_score: float | str | None
    metric: str
    value: float
    is_main_depth: bool


def write_score_tables(
    truth: SourceFiles,
    samples: Sequence[str],
    sources: Sequence[SourceFiles],
    background: bool,
    strict: bool,
    scores: Path,
    scores_by_depth: Path,
) -> None:
    """Score each of `sources` against `truth`, on the cells of `samples` that passed the pre-gates.

    Args:
        truth: The files of the manual labels, or of the lab's gates.
        samples: The names of the samples that have ground truth.
        sources: The files of the sources to score.
        background: Whether ungated cells count towards a cluster's size.
        strict: Whether a sample with too few true populations is an error, as it is for manual labels, whose only
            purpose is scoring. Otherwise the sample is skipped with a warning.
        scores: The output table for the main depths.
        scores_by_depth: The output table for all depths.
    """
    true_populations, resolved_samples = read_populations(truth.populations).select_resolved(samples)
    true_label_by_leaf = true_populations.encode_terminal_populations()[0]
    min_population_count = 1 if background else 2
    rows: list[ScoreRow] = []
    for source in sources:
        populations = read_populations(source.populations)
        for sample in resolved_samples:
            true_labels = true_label_by_leaf[read_leaves(truth.labels, sample)]
            leaves = read_leaves(source.labels, sample)
            leaf_table = _count_by_label_and_leaf(true_labels, leaves, populations.n_leaves)
            if not strict and leaf_table[1:].any(axis=1).sum() < min_population_count:
                log_warning(f'Sample "{sample}" has cells in too few of the lab\'s final gates to be scored.')
                continue
            rows += _score_depths(sample, source.method, populations, leaf_table, background)
    # The user's merges are listed as a separate method, beside the model's main depth.
    main_rows = [
        row._replace(method=CURATED_DEPTH) if row.cv_score == CURATED_DEPTH else row
        for row in rows
        if row.is_main_depth
    ]
    write_rows(scores, get_table_columns("scores"), main_rows)
    write_rows(scores_by_depth, get_table_columns("scores"), rows)


def _score_depths(
    sample: str, method: str, populations: Populations, leaf_table: Int64Array, background: bool
) -> Iterator[ScoreRow]:
    """Yield each metric at each depth of `populations`, from a sample's `leaf_table` (true labels, leaves)."""
    for depth, clusters in populations.depths.items():
        contingency_table = count_cells(leaf_table, clusters)
        is_main_depth = depth in (populations.main, populations.automatic)
        (cv_score,) = build_cv_score_column([depth])
        for metric, compute_metric in METRICS.items():
            try:
                value = compute_metric(contingency_table, background)
            except HalxError as error:
                raise HalxError(f'Sample "{sample}": {error}') from None
            yield ScoreRow(sample, method, cv_score, metric, value, is_main_depth)


def _count_by_label_and_leaf(true_labels: Int16Array, leaves: Int16Array, leaf_count: int) -> Int64Array:
    """Return the counts (true labels, `leaf_count`) of the events that passed the pre-gates."""
    is_retained = leaves != PREGATED_LEAF
    flat_indices = true_labels[is_retained].astype(np.int64) * leaf_count + leaves[is_retained]
    label_count = int(true_labels.max()) + 1
    return np.bincount(flat_indices, minlength=label_count * leaf_count).reshape(-1, leaf_count)
