"""Find the population that a config value refers to, among all sources."""

from collections.abc import Sequence
from typing import NamedTuple

from halx.errors import HalxError, format_suggestions
from halx.populations.model import Population
from halx.populations.source_files import CLUSTER_METHOD, SourceFiles
from halx.populations.store import read_populations


class PopulationMatch(NamedTuple):
    """A `population`, and the files of its `source`."""

    source: SourceFiles
    population: Population


def find_population(config_key: str, query: str, sources: Sequence[SourceFiles]) -> PopulationMatch:
    """Return the one population of `sources` that `query` names, ignoring case.

    `query` is a name, the last part of a path or a cluster's id, optionally after "<method>: ". Raises a HalxError
    that starts with `config_key` if no population matches, or several do.
    """
    candidates = [
        PopulationMatch(source, population)
        for source in sources
        for population in read_populations(source.populations).list_distinct()
    ]
    normalised_query = " ".join(query.split()).casefold()
    matches = [candidate for candidate in candidates if normalised_query in _build_aliases(candidate)]
    # A cluster may be named after its cell type; the name then refers to the type.
    matches = [match for match in matches if match.source.method != CLUSTER_METHOD] or matches
    if not matches:
        suggestions = format_suggestions(query, (population.name for _, population in candidates))
        raise HalxError(f'{config_key}: there is no population "{query}".{suggestions}')
    if len(matches) > 1:
        options = " or ".join(f'"{source.method}: {population.name}"' for source, population in matches)
        raise HalxError(f'{config_key}: "{query}" could be {options}. Write which.')
    return matches[0]


def _build_aliases(candidate: PopulationMatch) -> set[str]:
    """Return every case-folded query that refers to `candidate`."""
    source, population = candidate
    names = [population.name, population.name.rpartition("/")[2]]
    if source.method == CLUSTER_METHOD:
        names.append(str(population.id))
    return {alias.casefold() for name in names for alias in (name, f"{source.method}: {name}")}
