"""Discover the kinds of comparison among the modules of this package. Needs no NumPy."""

import importlib
import inspect
import pkgutil
from functools import cache
from operator import attrgetter
from pathlib import Path

from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.kind import ComparisonKind

# These define no kind and import this module.
DEPENDENT_MODULES = ("design_tables", "planning")


@cache
def list_comparison_kinds() -> tuple[ComparisonKind, ...]:
    """Return an instance of each concrete subclass of ComparisonKind in this package, sorted by `match_order`."""
    kinds: list[ComparisonKind] = []
    for module_info in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module_info.name in DEPENDENT_MODULES:
            continue
        module = importlib.import_module(f"halx.statistics.comparisons.{module_info.name}")
        for _, member in inspect.getmembers(module, inspect.isclass):
            is_defined_here = member.__module__ == module.__name__
            if is_defined_here and issubclass(member, ComparisonKind) and not inspect.isabstract(member):
                kinds.append(member())
    return tuple(sorted(kinds, key=attrgetter("match_order")))


def get_comparison_kind(name: str) -> ComparisonKind:
    """Return the kind whose `name` is in the `kind` column of design.tsv."""
    return {kind.name: kind for kind in list_comparison_kinds()}[name]


def detect_comparison_kind(entry: ConfigEntry) -> ComparisonKind:
    """Return the first kind that matches `entry`. An invalid entry raises HalxError."""
    return next(kind for kind in list_comparison_kinds() if kind.matches_entry(entry))
