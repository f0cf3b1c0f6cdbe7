"""Convert nested populations, such as cell types, to a partition of their cells."""

from dataclasses import replace

from halx.populations.model import Population, Populations


def build_disjoint_populations(populations: Populations) -> list[Population]:
    """Return each of `populations` without the leaves of narrower ones, omitting those that become empty."""
    distinct_populations = populations.list_distinct()
    widest_first = sorted(distinct_populations, key=lambda population: -len(population.leaves))
    narrowest_ids = {leaf: population.id for population in widest_first for leaf in population.leaves}
    disjoint_populations = []
    for population in distinct_populations:
        if leaves := tuple(leaf for leaf in population.leaves if narrowest_ids[leaf] == population.id):
            disjoint_populations.append(replace(population, leaves=leaves))
    return disjoint_populations
