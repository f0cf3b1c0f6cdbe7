"""Pairing the cohort's files with a workspace's samples, one to one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from halx.errors import format_suggestions
from halx.io.fcs.header import FcsHeader
from halx.io.formats import EventFileHeader

ACQUISITION_KEYWORDS = ("$DATE", "$BTIM", "$ETIM", "$CYTSN")


class MatchScore(NamedTuple):
    """The evidence that a file is a workspace's sample, strongest first. Many files may share a $FIL."""

    common_path_length: int
    matches_sample_name: bool
    matches_fil_keyword: bool


@dataclass(frozen=True)
class WorkspaceSample:
    """A FlowJo workspace's sample `element`, with the name, path and keywords that identify its file."""

    element: Element
    name: str
    path_parts: tuple[str, ...]
    keywords: Mapping[str, str]

    @classmethod
    def from_element(cls, element: Element) -> WorkspaceSample:
        """Parse the name, file path and keywords of the workspace's sample `element`."""
        uri = next((source.get("uri", "") for source in element.iterfind("DataSet")), "")
        node = next((node.attrib for node in element.iterfind("SampleNode")), {})
        keywords = {"$TOT": node["count"]} if node.get("count", "").lstrip("0").isdecimal() else {}
        for keyword in element.iterfind("Keywords/Keyword"):
            keywords[keyword.get("name", "").upper()] = keyword.get("value", "").strip()
        path = unquote(uri).removeprefix("file:").replace("\\", "/")
        return cls(element, node.get("name", ""), tuple(map(normalise_file_name, path.split("/"))), keywords)

    def score_match(self, header: EventFileHeader) -> MatchScore:
        """Score the match with `header` by common path suffix, sample name and `$FIL` keyword."""
        file_parts = [normalise_file_name(part) for part in header.path.absolute().parts]
        pairs = zip(reversed(file_parts), reversed(self.path_parts), strict=False)
        original_name = normalise_file_name(header.keywords.get("$FIL", ""))
        return MatchScore(
            len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))),
            normalise_file_name(self.name) == file_parts[-1],
            bool(original_name) and original_name == normalise_file_name(self.keywords.get("$FIL", "")),
        )

    def find_contradiction(self, header: EventFileHeader) -> str:
        """Describe a keyword that shows `header` to be another acquisition, or return ""."""
        actual = {name: header.keywords.get(name, "").strip() for name in ACQUISITION_KEYWORDS}
        if isinstance(header, FcsHeader):
            actual = {"$TOT": str(header.n_events)} | actual
        for name, value in actual.items():
            expected = self.keywords.get(name, "")
            if value and expected and value.lstrip("0").casefold() != expected.lstrip("0").casefold():
                return f'Its sample "{self.name}" has {name} {expected}, and the file has {value}.'
        return ""


class SampleMatches(NamedTuple):
    """By sample name: the workspace's element, or else the error message."""

    elements: dict[str, Element]
    unmatched: dict[str, str]
    ambiguous: dict[str, str]


def normalise_file_name(name: str) -> str:
    """Return `name` stripped, case-folded and without a `.gz` suffix."""
    return name.strip().casefold().removesuffix(".gz")


def match_samples(elements: Sequence[Element], headers: Mapping[str, EventFileHeader]) -> SampleMatches:
    """Pair each header with the `Sample` element that fits it best, unless another file fits that one better."""
    candidates_by_name = defaultdict(list)
    for sample in map(WorkspaceSample.from_element, elements):
        names = (sample.path_parts[-1], sample.name, sample.keywords.get("$FIL", ""))
        for name in set(map(normalise_file_name, names)) - {""}:
            candidates_by_name[name].append(sample)
    matches = SampleMatches({}, {}, {})
    claims: dict[Element, dict[str, MatchScore]] = defaultdict(dict)
    for name, header in headers.items():
        keys = map(normalise_file_name, (header.path.name, header.keywords.get("$FIL", "")))
        candidates = [sample for key in keys for sample in candidates_by_name.get(key, ())]
        candidates = [sample for sample in candidates if any(sample.score_match(header))]
        scores = {
            sample.element: sample.score_match(header)
            for sample in candidates
            if not sample.find_contradiction(header)
        }
        best_score = max(scores.values(), default=None)
        best_elements = [element for element, score in scores.items() if score == best_score]
        if len(best_elements) == 1:
            claims[best_elements[0]][name] = scores[best_elements[0]]
        elif best_elements:
            matches.ambiguous[name] = (
                f'has several samples that could be "{name}" ({header.path}). '
                "Keep one, or give the files the paths that they have in FlowJo."
            )
        elif candidates:
            matches.unmatched[name] = _describe_unmatched(
                name, header, candidates[0].find_contradiction(header)
            )
        else:
            matches.unmatched[name] = _describe_unmatched(
                name, header, format_suggestions(header.path.name, candidates_by_name)
            )
    for element, claim in claims.items():
        _assign_element(element, claim, headers, matches)
    return matches


def _assign_element(
    element: Element,
    scores: Mapping[str, MatchScore],
    headers: Mapping[str, EventFileHeader],
    matches: SampleMatches,
) -> None:
    """Give `element` to the best-scoring file. Samples that are parts of one file share it."""
    best_score = max(scores.values())
    best_paths: dict[Path, Path] = {
        headers[name].path.resolve(): headers[name].path for name in scores if scores[name] == best_score
    }
    listing = " and ".join(map(str, best_paths.values()))
    for name in scores:
        if headers[name].path.resolve() not in best_paths:
            detail = f"The sample with that name or $FIL is {listing}."
            matches.unmatched[name] = _describe_unmatched(name, headers[name], detail)
        elif len(best_paths) > 1:
            matches.ambiguous[name] = (
                f"has one sample that could be any of {listing}. Add each file to the workspace."
            )
        else:
            matches.elements[name] = element


def _describe_unmatched(name: str, header: EventFileHeader, detail: str) -> str:
    """Return the error text, ending in `detail`, for the unmatched sample `name` with `header`."""
    return (
        f'has no sample for "{name}" ({header.path}). Add the file to the workspace. {detail.strip()}'.strip()
    )
