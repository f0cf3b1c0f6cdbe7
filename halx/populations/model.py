"""A population is a set of leaves with a parent. Counts, tests, scores and exports know nothing else of a source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Int16Array

PREGATED_LEAF = -1  # the leaf of an event that a pre-gate removed
FLAT_DEPTH = ""  # the only depth of a source that has no cv-score


@dataclass(frozen=True)
class Population:
    """The cells in `leaves`. `parent` is a population's id, or None for all cells.

    `unresolved` names the samples in which its cell count is unknown, as opposed to zero.
    """

    id: int
    name: str
    leaves: tuple[int, ...]
    parent: int | None = None
    unresolved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Populations:
    """A source's populations. The fields are the keys of populations.json.

    Attributes:
        n_leaves: The number of leaves, which are numbered from 0.
        depths: The populations at each depth, shallowest first. A key is the text of the tables' cv_score column.
        main: The key of the main depth.
        branches: Parents that no depth has to list.
        automatic: The key of the model's main depth if `main` is the curated depth, and else empty.
    """

    n_leaves: int
    depths: dict[str, tuple[Population, ...]]
    main: str
    branches: tuple[Population, ...] = ()
    automatic: str = ""

    @classmethod
    def from_single_depth(
        cls, leaf_count: int, populations: Iterable[Population], branches: Iterable[Population] = ()
    ) -> Populations:
        """Return `populations` over `leaf_count` leaves at `FLAT_DEPTH`, with `branches` as further parents."""
        return cls(leaf_count, {FLAT_DEPTH: tuple(populations)}, FLAT_DEPTH, tuple(branches))

    def list_by_depth(self) -> list[tuple[str, Population]]:
        """Return every (depth, population) pair, in the row order of the tables."""
        return [
            (depth, population) for depth, populations in self.depths.items() for population in populations
        ]

    def list_distinct(self) -> list[Population]:
        """Return each population once, in order of first occurrence over the depths."""
        return list({population.id: population for _, population in self.list_by_depth()}.values())

    def build_membership_matrix(self) -> BoolArray:
        """Return a mask of shape (distinct populations, leaves + 1). The last column, `PREGATED_LEAF`, is False."""
        return build_membership_matrix(self.list_distinct(), self.n_leaves + 1)

    def list_parents(self) -> list[Population]:
        """Return the parent of each distinct population. A root's parent is an unnamed population of all leaves."""
        populations = self.list_distinct()
        populations_by_id: dict[int | None, Population] = {
            population.id: population for population in (*self.branches, *populations)
        }
        populations_by_id[None] = Population(-1, "", tuple(range(self.n_leaves)))
        return [populations_by_id[population.parent] for population in populations]

    def encode_terminal_populations(self) -> tuple[Int16Array, dict[int, str]]:
        """Encode the populations without children as a ground truth: return each leaf's code, and the names by code.

        The codes have shape (leaves + 1,): 0 is ungated, and the last entry is `PREGATED_LEAF`. A leaf in several
        populations gets the code of the one with the fewest leaves.
        """
        parent_ids = {population.parent for population in self.list_distinct()}
        terminal_populations = [
            population for population in self.list_distinct() if population.id not in parent_ids
        ]
        populations_by_code = dict(enumerate(terminal_populations, 1))
        codes = np.append(np.zeros(self.n_leaves, np.int16), np.int16(PREGATED_LEAF))
        for code in sorted(
            populations_by_code, key=lambda code: (-len(populations_by_code[code].leaves), -code)
        ):
            codes[list(populations_by_code[code].leaves)] = code
        return codes, {code: population.name for code, population in populations_by_code.items()}

    def select_resolved(self, samples: Sequence[str]) -> tuple[Populations, list[str]]:
        """Return the populations that are resolved in any of `samples`, and the samples that resolve them all.

        Only these can be a ground truth, since the cells of an unresolved population would count as ungated.
        """
        populations = [
            population for population in self.list_distinct() if set(samples) - set(population.unresolved)
        ]
        excluded_samples = {sample for population in populations for sample in population.unresolved}
        resolved_samples = [sample for sample in samples if sample not in excluded_samples]
        return Populations.from_single_depth(self.n_leaves, populations, self.branches), resolved_samples

    def map_leaves_to_ids(self, leaves: NDArray[np.integer], populations: Sequence[Population]) -> Int16Array:
        """Return for each of `leaves` its id among the disjoint `populations`; -1 if it is in none, or pre-gated."""
        lookup = np.full(self.n_leaves + 1, -1, np.int16)  # PREGATED_LEAF indexes the extra entry
        for population in populations:
            lookup[list(population.leaves)] = population.id
        return lookup[leaves]


def build_cv_score_column(depths: Iterable[str]) -> list[float | str | None]:
    """Return `depths` as table values: a cv-score as a number, `FLAT_DEPTH` as None, and any other as text."""
    return [float(depth) if depth[:1].isdigit() else depth or None for depth in depths]


def count_cells[Count: np.number](
    leaf_counts: NDArray[Count], populations: Sequence[Population]
) -> NDArray[Count]:
    """Sum `leaf_counts`, shape (rows, leaves), over each of `populations`, to shape (rows, populations)."""
    memberships = build_membership_matrix(populations, leaf_counts.shape[1])
    return (leaf_counts.astype(float) @ memberships.T).astype(leaf_counts.dtype)


def build_membership_matrix(populations: Sequence[Population], leaf_count: int) -> BoolArray:
    """Return a mask of shape (populations, `leaf_count`) that is True where a population has the leaf."""
    memberships = np.zeros((len(populations), leaf_count), bool)
    rows = np.repeat(np.arange(len(populations)), [len(population.leaves) for population in populations])
    memberships[rows, [leaf for population in populations for leaf in population.leaves]] = True
    return memberships


def build_resolved_mask(samples: Sequence[str], populations: Sequence[Population]) -> BoolArray:
    """Return a mask of shape (samples, populations) that is True where the cell count is known."""
    return np.column_stack([~np.isin(samples, population.unresolved) for population in populations])
