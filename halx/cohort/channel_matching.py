"""Find a marker's column in a file, by name."""

from collections import defaultdict
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from halx.cohort.antigens import get_canonical_name, parse_marker_name
from halx.cohort.marker_names import normalise_name, parse_metal, strip_conjugate
from halx.errors import HalxError
from halx.io.formats import EventFileHeader


class _NameForms[T](NamedTuple):
    """A value for each form in which names are compared, from the strictest to the loosest."""

    exact: T
    normalised: T  # without case and punctuation
    unconjugated: T  # also without metal or dye
    canonical: T  # the antigen's canonical name


@lru_cache(maxsize=4096)
def _compute_name_forms(name: str) -> _NameForms[str]:
    """Return the lookup key of `name` in each form."""
    return _NameForms(
        name.strip(), normalise_name(name), normalise_name(strip_conjugate(name)), get_canonical_name(name)
    )


class ChannelIndex:
    """A file's columns by each form of their names. `channels` has each $PnN, and `markers` each $PnS.

    Its errors do not name the file; the caller adds that.
    """

    def __init__(self, channels: tuple[str, ...], markers: tuple[str, ...]):
        self.channels = channels
        self.markers = markers
        self._lookups: _NameForms[dict[str, list[int]]] = _NameForms._make(
            defaultdict(list) for _ in _NameForms._fields
        )
        for column, (channel, marker) in enumerate(zip(channels, markers, strict=True)):
            forms = zip(self._lookups, _compute_name_forms(channel), _compute_name_forms(marker), strict=True)
            for columns_by_key, channel_key, marker_key in forms:
                for key in {channel_key, marker_key} - {""}:
                    columns_by_key[key].append(column)
        self._search_cache: dict[tuple[str, str], int | str] = {}

    def find_candidates(self, name: str) -> list[int]:
        """Return the columns that match `name` in the strictest form in which any does."""
        keys = _compute_name_forms(name)
        has_metal = bool(parse_metal(name))
        # A name that includes a dye, such as "CD3 FITC-A", means that channel and not "CD3 FITC-H".
        if not has_metal:
            keys = keys._replace(unconjugated=keys.normalised)
        if parse_marker_name(name).antigen_spelling != (strip_conjugate(name) if has_metal else keys.exact):
            keys = keys._replace(canonical="")
        for columns_by_key, key in zip(self._lookups, keys, strict=True):
            if key in columns_by_key:
                return columns_by_key[key]
        return []

    def describe_column(self, column: int) -> str:
        """Return the marker and channel names at the index `column`, formatted for a message."""
        marker = self.markers[column]
        channel = self.channels[column]
        return f'"{marker}" (channel {channel})' if marker and marker != channel else f'"{channel}"'

    def find_column(self, name: str, channel: str = "") -> int:
        """Return the unique column of the marker `name`, or raise. `channel` takes precedence if the file has it."""
        if (name, channel) not in self._search_cache:
            self._search_cache[name, channel] = self._search_column(name, channel)
        column_or_error = self._search_cache[name, channel]
        if isinstance(column_or_error, str):
            raise HalxError(column_or_error)
        return column_or_error

    def _search_column(self, name: str, channel: str) -> int | str:
        """Return the column for `find_column`, or an error message, so that both outcomes can be cached."""
        name_matches = self.find_candidates(name)
        channel_matches = [
            column for column, file_channel in enumerate(self.channels) if file_channel == channel
        ]
        channel_matches = channel_matches or self.find_candidates(channel)
        common_matches = [column for column in channel_matches if column in name_matches]
        is_conflict = channel_matches and name_matches and not common_matches
        if is_conflict and not self._has_name(channel_matches[0], name):
            return (
                f'"{name}" is pinned to {self.describe_column(channel_matches[0])}, but that name is on '
                f"{self.describe_column(name_matches[0])}. Correct the channel, or leave it blank"
            )
        columns = common_matches or channel_matches or name_matches
        if len(columns) == 1:
            return columns[0]
        if columns:
            descriptions = ", ".join(
                f"{self.describe_column(column)} in column {column + 1}" for column in columns
            )
            return f'"{name}" matches several channels: {descriptions}. Name one as its channel'
        channel_suffix = f" (channel {channel})" if channel else ""
        return f'"{name}"{channel_suffix} is missing{self._format_suggestions(name)}'

    def _has_name(self, column: int, name: str) -> bool:
        """Return whether the channel or marker of `column` is `name`, ignoring case, punctuation, metal and dye."""
        column_names = (self.channels[column], self.markers[column])
        column_keys = [_compute_name_forms(column_name).unconjugated for column_name in column_names]
        return _compute_name_forms(name).unconjugated in column_keys

    def _format_suggestions(self, name: str) -> str:
        """Return a clause, to append to an error, with up to three columns that resemble `name`."""
        query = normalise_name(strip_conjugate(name) or name)
        columns_by_key = self._lookups.normalised | self._lookups.unconjugated
        similar_keys = get_close_matches(query, columns_by_key, n=6, cutoff=0.6)
        similar_keys += [key for key in columns_by_key if query and query in key]
        columns = list(dict.fromkeys(column for key in similar_keys for column in columns_by_key[key]))[:3]
        return ". Closest: " + ", ".join(map(self.describe_column, columns)) if columns else ""


# A cohort's files mostly have the same channels, so they share one index.
_get_cached_index = lru_cache(maxsize=64)(ChannelIndex)


def get_channel_index(header: EventFileHeader) -> ChannelIndex:
    """Return the index of the channels in `header`. Headers with the same names get the same object."""
    return _get_cached_index(tuple(header.channels), tuple(header.markers))
