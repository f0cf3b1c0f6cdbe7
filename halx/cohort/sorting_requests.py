"""Parse the config's `sorting`: the populations for which to find sort gates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from halx.cohort.config_types import SortingConfig
from halx.cohort.phenotype_table import find_marker
from halx.errors import HalxError

DEFAULT_MAX_GATES = 4


class SortingRequest(NamedTuple):
    """A population as the user named it, the markers that its gates may use, and the maximum number of gates."""

    population: str
    markers: tuple[str, ...]
    max_gates: int


def parse_sorting_requests(
    entries: Sequence[str | int | SortingConfig], type_markers: Sequence[str], state_markers: Sequence[str]
) -> tuple[SortingRequest, ...]:
    """Return the distinct requests in `entries`, the items of the config's `sorting`.

    Gates use `type_markers` by default. `state_markers` are mostly stained inside fixed cells, so they are used
    only if an entry names them.
    """
    available_markers = [*type_markers, *state_markers]
    requests = []
    for entry in entries:
        settings = entry if isinstance(entry, Mapping) else SortingConfig(of=str(entry))
        try:
            markers = [find_marker(name, available_markers) for name in settings.get("markers", ())]
        except HalxError as error:
            raise HalxError(f"sorting: {error}") from None
        distinct_markers = tuple(dict.fromkeys(markers or type_markers))
        if len(distinct_markers) < 2:
            raise HalxError(f'sorting: gates for "{settings["of"]}" need at least two markers.')
        requests.append(
            SortingRequest(settings["of"], distinct_markers, settings.get("gates", DEFAULT_MAX_GATES))
        )
    return tuple(dict.fromkeys(requests))
