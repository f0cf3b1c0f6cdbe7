"""Write the user's phenotypes as populations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from halx.populations.labelling.plans import GatingPlan, Phenotypes
from halx.populations.model import Population, Populations, count_cells
from halx.populations.overlaps import collect_overlapping_labels, get_population_leaves
from halx.populations.store import read_leaf_counts, write_populations


def collect_phenotypes(
    shards: Sequence[Path], plan: GatingPlan, labels: Path, leaf_counts: Path, populations: Path
) -> None:
    """Merge `shards` into `labels` and `leaf_counts`, and write the phenotypes of `plan` to `populations`.

    A phenotype without cells in a sample is unresolved there, unless a shared tree finds it in another sample.
    """
    memberships = collect_overlapping_labels(shards, labels, leaf_counts)
    phenotypes = [
        Population(
            index, name, get_population_leaves(memberships, index), _find_parent(levels, plan.phenotypes)
        )
        for index, (name, levels) in enumerate(plan.phenotypes)
    ]
    samples, cell_counts = read_leaf_counts(leaf_counts, len(memberships))
    is_resolved = count_cells(cell_counts, phenotypes) > 0
    if plan.has_shared_tree:
        is_resolved = np.broadcast_to(is_resolved.any(axis=0), is_resolved.shape)
    for index, phenotype in enumerate(phenotypes):
        unresolved_samples = np.array(samples)[~is_resolved[:, index]].tolist()
        phenotypes[index] = replace(phenotype, unresolved=tuple(unresolved_samples))
    write_populations(populations, Populations.from_single_depth(len(memberships), phenotypes))


def _find_parent(levels: Mapping[str, int], phenotypes: Phenotypes) -> int | None:
    """Return the index of the most specific of `phenotypes` that `levels` strictly extends; the first if tied."""
    ancestors = [
        index for index, (_, other_levels) in enumerate(phenotypes) if other_levels.items() < levels.items()
    ]
    return max(ancestors, key=lambda index: len(phenotypes[index][1]), default=None)
