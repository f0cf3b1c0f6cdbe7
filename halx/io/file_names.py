"""Derive file names from user-defined names."""

import re
from collections.abc import Iterable

MAX_STEM_LENGTH = 80


def make_unique_file_stems(names: Iterable[str]) -> list[str]:
    """Return a readable, portable file stem for each of `names`, distinct on a case-insensitive file system."""
    stem_by_casefold: dict[str, str] = {}
    for name in names:
        safe_name = re.sub(r"[^A-Za-z0-9+-]+", "_", name).strip("_").lstrip("+-")
        base_stem = safe_name[:MAX_STEM_LENGTH] or "unnamed"
        stem = base_stem
        while stem.casefold() in stem_by_casefold:
            stem = f"{base_stem}_{len(stem_by_casefold) + 1}" if stem == base_stem else f"{stem}_"
        stem_by_casefold[stem.casefold()] = stem
    return list(stem_by_casefold.values())
