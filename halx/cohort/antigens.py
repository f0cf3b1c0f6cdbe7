"""Recognise the antigens in a channel's name, ignoring its metal, dye, detector and suffixes."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from halx.cohort.antigen_tables import (
    DYE_REGEX,
    MAX_CD_NUMBER,
    SIGNALLING_ANTIGENS,
    STATE_ANTIGENS,
    TYPE_ANTIGENS,
)
from halx.cohort.marker_names import normalise_name, strip_conjugate

MAX_ANTIGEN_WORDS = 4
MAX_INTERLEUKIN_NUMBER = 38
# Affixes that are joined to a name without a separator: aCD3, cyCD3, mCD45; CD90bio, CD4FITC.
_PREFIX_PATTERN = re.compile(r"^(anti|[achms]|hu|cy|sm|ic)(?=[A-Z])")
_SUFFIX_PATTERN = re.compile(rf"(?i)(pur|bio(tin)?|({DYE_REGEX}).*)$")


class Antigen(NamedTuple):
    """An antigen's canonical name, and its default role in a panel: "type" or "state"."""

    name: str
    role: str


class ParsedMarkerName(NamedTuple):
    """The distinct antigens in a name.

    `antigen_spelling` is the antigen as the name spells it, if the name identifies exactly one; or else empty.
    """

    antigens: tuple[Antigen, ...]
    antigen_spelling: str


@cache
def _build_antigen_index() -> dict[str, Antigen]:
    """Return every known antigen by each of its normalised names."""
    antigen_by_key = {f"cd{number}": Antigen(f"CD{number}", "type") for number in range(1, MAX_CD_NUMBER + 1)}
    for number in range(1, MAX_INTERLEUKIN_NUMBER + 1):
        antigen_by_key[f"il{number}"] = Antigen(f"IL-{number}", "state")
    for table, role in ((TYPE_ANTIGENS, "type"), (STATE_ANTIGENS, "state"), (SIGNALLING_ANTIGENS, "state")):
        for entry in table.split():
            names = entry.split("=")
            antigen_by_key |= dict.fromkeys(map(normalise_name, names), Antigen(names[0], role))
    # Any protein has a phosphorylated form, but an existing entry such as PD-1 takes precedence.
    for key, antigen in list(antigen_by_key.items()):
        for prefix in ("p", "phospho"):
            antigen_by_key.setdefault(prefix + key, Antigen(f"p{antigen.name}", "state"))
    return antigen_by_key


def _find_antigen_in_word(word: str) -> Antigen | None:
    """Return the antigen that `word` names, with or without a joined prefix or suffix; or None."""
    without_suffix = _SUFFIX_PATTERN.sub("", word)
    for variant in (word, without_suffix, _PREFIX_PATTERN.sub("", without_suffix)):
        if antigen := _build_antigen_index().get(normalise_name(variant)):
            return antigen
    if re.fullmatch(r"(?i)CD[1-3]?\d\d?[a-z]{1,2}", word):
        return Antigen("CD" + word[2:].lower(), "type")
    return None


@lru_cache(maxsize=4096)
def parse_marker_name(name: str) -> ParsedMarkerName:
    """Return the distinct antigens in `name`: one for "CD196_CCR6" or "CD45 (v)", and two for "CD3_CD19"."""
    text = re.sub(r"(?<!(?i:siglec))-[AHW]$", "", strip_conjugate(name))
    words = list(re.finditer(r"[^\W_]+", text))
    spelling_by_antigen: dict[Antigen, str] = {}
    unmatched_words = []
    start = 0
    while start < len(words):
        # The longest sequence of words that names an antigen takes precedence.
        for stop in range(min(start + MAX_ANTIGEN_WORDS, len(words)), start, -1):
            spelling = text[words[start].start() : words[stop - 1].end()]
            if stop == start + 1:
                antigen = _find_antigen_in_word(spelling)
            else:
                antigen = _build_antigen_index().get(normalise_name(spelling))
            if antigen:
                spelling_by_antigen.setdefault(antigen, spelling)
                start = stop
                break
        else:
            unmatched_words.append(words[start][0])
            start += 1
    antigens = tuple(spelling_by_antigen)
    # A number beside the name may be another antigen or an epitope: CD235-61, pSTAT3 Y705.
    has_qualifier = any(word.isdigit() or re.fullmatch(r"p?[STY]\d+", word) for word in unmatched_words)
    is_single_antigen = len(antigens) == 1 and not has_qualifier
    return ParsedMarkerName(antigens, spelling_by_antigen[antigens[0]] if is_single_antigen else "")


def get_canonical_name(name: str) -> str:
    """Return the canonical name of the single antigen in `name`, such as CCR7 for "167Er_CD197"; or else ""."""
    parsed_name = parse_marker_name(name)
    return parsed_name.antigens[0].name if parsed_name.antigen_spelling else ""


def are_different_antigens(first_name: str, second_name: str) -> bool:
    """Return whether both names have antigens, and none in common. CD8 and CD8a, or S6 and pS6, are not different."""
    first_stems = _get_antigen_stems(first_name)
    second_stems = _get_antigen_stems(second_name)
    return bool(first_stems and second_stems) and first_stems.isdisjoint(second_stems)


def _get_antigen_stems(name: str) -> set[str]:
    """Return the canonical names of the antigens in `name`, without phospho prefix, chain or allele."""
    return {
        re.sub(r"^p|(?<=\d)[abe]$|\.\d$", "", antigen.name) for antigen in parse_marker_name(name).antigens
    }
