"""The names of gates in tables and in the config. A slash may be part of a gate's own name."""

from collections import Counter
from collections.abc import Mapping, Sequence

from halx.errors import HalxError, format_suggestions
from halx.preprocessing.gates.model import GatePath


def build_names(paths: Sequence[GatePath]) -> dict[GatePath, str]:
    """Return each gate's name, after as many of its parents as it takes to be unique."""
    suffix_counts = Counter(suffix for path in paths for suffix in _list_suffixes(path))
    names: dict[GatePath, str] = {}
    used_names = set()
    for path in paths:
        suffixes = _list_suffixes(path)
        stem = name = next((suffix for suffix in suffixes if suffix_counts[suffix] == 1), suffixes[-1])
        duplicate_number = 1
        while name in used_names:  # as for a gate "A/B" beside a gate "B" under "A"
            duplicate_number += 1
            name = f"{stem} ({duplicate_number})"
        names[path] = name
        used_names.add(name)
    return names


def find_gate(query: str, names: Mapping[GatePath, str]) -> GatePath:
    """Return the gate that `query` names, by its name or by the end of its path."""
    for normalise in (str, str.casefold):
        matches = [path for path, name in names.items() if normalise(name) == normalise(query)]
        queries = {normalise(query), normalise(query.strip("/"))}
        matches = matches or [path for path in names if queries & set(map(normalise, _list_suffixes(path)))]
        if len(matches) > 1:
            alternatives = " or ".join(names[path] for path in matches)
            raise HalxError(f'pregates: "{query}" could be {alternatives}. Write which.')
        if matches:
            return matches[0]
    raise HalxError(f'pregates: there is no gate "{query}".{format_suggestions(query, names.values())}')


def _list_suffixes(path: GatePath) -> list[str]:
    """Return the ends of `path` joined by slashes, shortest first."""
    return ["/".join(path[start:]) for start in reversed(range(len(path)))]
