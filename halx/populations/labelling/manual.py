"""Write the manual labels as populations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from halx.cohort.sample_sheet import Sample
from halx.populations.model import PREGATED_LEAF, Population, Populations
from halx.populations.store import write_labels, write_leaf_counts, write_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.preprocessing.manual_labels import read_manual_labels

UNGATED_LEAF = 0


def write_manual_labels(
    cells: CellFiles,
    labelled_samples: Sequence[Sample],
    names_by_label: Mapping[str, str],
    labels: Path,
    leaf_counts: Path,
    populations: Path,
) -> None:
    """Write the `labels`, `leaf_counts` and `populations` of `labelled_samples`, whose pre-gates are in `cells`.

    Labels are renamed by `names_by_label`, and those with one name are one population across the cohort.
    """
    cohort = CohortCells(cells)
    leaf_by_name: dict[str, int] = {}
    for sample in labelled_samples:
        codes, sample_labels = read_manual_labels(sample)
        leaf_by_code = [UNGATED_LEAF]
        for label in sample_labels:
            name = names_by_label.get(label, label)
            leaf_by_code.append(leaf_by_name.setdefault(name, len(leaf_by_name) + 1))
        leaves = np.array(leaf_by_code, np.int16)[codes]
        leaves[~cohort.get_retained_mask(sample.name)] = PREGATED_LEAF
        write_labels(labels, sample.name, {"leaf": leaves})
    write_leaf_counts(labels, leaf_counts)
    manual_populations = (Population(leaf, name, (leaf,)) for name, leaf in leaf_by_name.items())
    write_populations(populations, Populations.from_single_depth(len(leaf_by_name) + 1, manual_populations))
