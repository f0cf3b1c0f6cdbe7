"""Normalise marker names, which vary in case and punctuation and may include a metal or a dye."""

import re
import unicodedata
from functools import lru_cache

from halx.cohort.antigen_tables import DYE_REGEX, METAL_REGEX

_MASS_REGEX = r"89|9\d|1\d\d|20\d"
# Case-sensitive: Cd110 is cadmium and CD110 a marker. R adds an X before a leading digit.
_ISOTOPE_PATTERN = re.compile(
    rf"(?<![A-Za-z0-9])(?:X?({_MASS_REGEX})-?({METAL_REGEX})|({METAL_REGEX})-?({_MASS_REGEX}))"
    r"\)?(?:D[id])?(?![A-Za-z0-9])"
)
# The dye ends the name, and may be followed by a tandem partner or a filter.
_DYE_SUFFIX_PATTERN = re.compile(
    rf"[\s_;:.(/-]+(?:{DYE_REGEX})(?:Cy\d|CF\d+|H7)?(?![A-Za-z0-9])(?!.*\bCD\d).*", re.IGNORECASE
)
_DYE_ONLY_PATTERN = re.compile(
    rf"(?:(?:FJ)?Comp\W)?(?:{DYE_REGEX}|Comp|FJComp)(?![A-Za-z0-9]).*|(?:FJ)?Comp", re.IGNORECASE
)
_GREEK_TO_LATIN = str.maketrans("αβγδεζκλ", "abgdezkl")


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Return `name` in lower case without punctuation, except a dot between digits, so that CD4-1 is not CD41."""
    name = unicodedata.normalize("NFKC", name).casefold().translate(_GREEK_TO_LATIN)
    return re.sub(r"(?<=\d)([\W_]+)(?=\d)|[\W_]+", lambda match: "." if match[1] else "", name)


def parse_metal(name: str) -> str:
    """Return the isotope in `name`, in the form Ce140, or "" if there is none."""
    match = _ISOTOPE_PATTERN.search(name)
    if not match:
        return ""
    element = match[2] or match[3]
    mass = match[1] or match[4]
    return element + mass


@lru_cache(maxsize=4096)
def strip_conjugate(name: str) -> str:
    """Return `name` without its metal or dye: CD3 for 141Pr_CD3 or CD3 FITC, and "" for a metal alone."""
    if match := _ISOTOPE_PATTERN.search(name):
        parts = [part.strip(" _.:;()-") for part in (name[: match.start()], name[match.end() :])]
        return "_".join(filter(None, parts))
    if _DYE_ONLY_PATTERN.fullmatch(name):
        return name
    return _DYE_SUFFIX_PATTERN.sub("", name) or name
