"""Parse the config's pre-gates, and find the channels that each one reads."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from halx.cohort.channel_kinds import BEAD_MASSES, find_columns_by_kind, get_channel_mass
from halx.cohort.channel_matching import ChannelIndex
from halx.cohort.config_types import PregateConfig
from halx.cohort.marker_names import normalise_name
from halx.errors import HalxError, format_suggestions

AUTOMATIC_GATES = ("time", "saturated", "beads", "debris", "dead", "singlets", "cd45")
LAB_GATE_KEY = (
    "gates"  # the `gate` of a pre-gate that is one of the lab's gates; `channel` then holds its name
)
GAUSSIAN_PARAMETERS = ("residual", "center", "offset", "width")  # a mass cytometer's pulse shape
CHANNEL_KIND_BY_GATE = {"beads": "bead", "dead": "viability", "singlets": "DNA"}

#: Column indices by their role in a gate, such as "value", "size", "side" or "fsc a".
type ColumnsByRole = dict[str, int]


@dataclass(frozen=True)
class Pregate:
    """A gate that retains events from `low` to `high`, in untransformed values. With neither, the range is fitted."""

    gate: str
    channel: str = ""
    low: float | None = None
    high: float | None = None

    @property
    def is_automatic(self) -> bool:
        """Whether the range is fitted to the data."""
        return self.low is None and self.high is None

    @property
    def title(self) -> str:
        """The gate's name in tables and figures."""
        return self.channel if self.gate == LAB_GATE_KEY else self.gate

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`, with infinity for a bound that is not set."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    @classmethod
    def from_config(cls, entry: str | PregateConfig) -> Pregate:
        """Return the validated pre-gate for `entry`, an item of the config's `pregates`."""
        if isinstance(entry, str):
            entry = {"gate": entry}
        if set(entry) == {LAB_GATE_KEY}:
            return cls(LAB_GATE_KEY, entry["gates"])
        if LAB_GATE_KEY in entry or "gate" not in entry:
            raise HalxError("pregates: an entry is `{gates: NAME}` alone, or has a `gate`.")
        name = entry["gate"]
        if name.casefold() in AUTOMATIC_GATES:
            name = name.casefold()
        pregate = cls(name, entry.get("channel", ""), entry.get("low"), entry.get("high"))
        if name not in AUTOMATIC_GATES and (pregate.is_automatic or not pregate.channel):
            raise HalxError(
                f'pregates: "{name}" is not one of {", ".join(AUTOMATIC_GATES)}, so it needs a channel, '
                f"and low or high.{format_suggestions(name, AUTOMATIC_GATES)}"
            )
        low, high = pregate.bounds
        if not low < high:
            raise HalxError(f'pregates: "{name}" would keep nothing, as low is not below high.')
        return pregate


class GateLoss(NamedTuple):
    """The range that a gate retained in one sample, and the number of events that it was the first to remove."""

    gate: str
    channel: str
    low: float
    high: float
    removed: int


@lru_cache(maxsize=256)
def find_gate_columns(
    pregate: Pregate, index: ChannelIndex, marker_columns: tuple[int, ...] = ()
) -> ColumnsByRole:
    """Return the columns of `index` that `pregate` reads, by role. `marker_columns` are those of the type markers."""
    gate = pregate.gate
    if gate == LAB_GATE_KEY:
        return {}
    configured = _find_configured_column(pregate, index)
    scatter = _find_scatter_columns(index)
    size = _select_first_column("size", scatter, ("fsc a", "fsc h"))
    side = _select_first_column("side", scatter, ("ssc a", "ssc h"))
    markers = {f"marker {column}": column for column in marker_columns}
    primary = configured or _find_default_column(gate, index, scatter)
    if gate == "beads" and not configured:
        columns = _find_bead_columns(index)
        if not pregate.is_automatic:
            columns = _select_first_column("value", columns, tuple(columns))
    elif not pregate.is_automatic:
        columns = primary
    elif gate == "singlets":
        columns = _find_singlet_columns(index, configured)
    elif gate == "saturated":
        columns = configured or size | markers
    elif not primary:
        columns = {}
    elif gate == "time":
        columns = primary | size | side | _find_column_of_kind("dna", index, "DNA") | markers
    elif gate == "dead":
        columns = primary | size
    elif gate == "debris":
        columns = primary | side | markers
    else:
        columns = primary | side
    if not columns:
        raise HalxError(
            f'no channel is recognised for the pre-gate "{gate}". Give it a channel, or remove it'
        )
    return columns


def _select_first_column(
    role: str, column_by_name: Mapping[str, int], names: tuple[str, ...]
) -> ColumnsByRole:
    """Return `{role: column}` for the first of `names` that is in `column_by_name`, or {} if none is."""
    return next(({role: column_by_name[name]} for name in names if name in column_by_name), {})


def _find_column_of_kind(role: str, index: ChannelIndex, kind: str) -> ColumnsByRole:
    """Return `{role: column}` for the first channel of this `kind` in `index`, or {} if there is none."""
    columns = find_columns_by_kind(index, kind)
    return {role: columns[0]} if columns else {}


def _find_configured_column(pregate: Pregate, index: ChannelIndex) -> ColumnsByRole:
    """Return the channel that `pregate` names, with the role "value"; or {}. The gate cd45 names CD45 by default."""
    if not pregate.channel and pregate.gate != "cd45":
        return {}
    try:
        return {"value": index.find_column(pregate.channel or "CD45")}
    except HalxError as error:
        raise HalxError(f'for the pre-gate "{pregate.gate}", {error}') from None


def _find_default_column(gate: str, index: ChannelIndex, scatter: ColumnsByRole) -> ColumnsByRole:
    """Return the channel that `gate` thresholds if the config names none, with the role "value"; or {}."""
    if gate == "time":
        keys = map(normalise_name, index.channels)
        return next(({"value": column} for column, key in enumerate(keys) if key in ("time", "hdrt")), {})
    if gate in CHANNEL_KIND_BY_GATE:
        return _find_column_of_kind("value", index, CHANNEL_KIND_BY_GATE[gate])
    return _select_first_column("value", scatter, ("fsc a", "fsc h"))


def _find_scatter_columns(index: ChannelIndex) -> ColumnsByRole:
    """Return the scatter columns of `index` by direction and pulse measure, as in "fsc a". The default is area."""
    columns: ColumnsByRole = {}
    for column in find_columns_by_kind(index, "scatter"):
        key = re.sub("lin|log", "", normalise_name(index.channels[column]))
        if match := re.fullmatch(r"([fs])sc?(a|area|int|h|height|peak|w|width|tof|)", key):
            direction, suffix = match.groups()
            measure = {"int": "a", "peak": "h", "tof": "w", "": "a"}.get(suffix, suffix[:1])
            columns.setdefault(f"{direction}sc {measure}", column)
    return columns


def _find_bead_columns(index: ChannelIndex) -> ColumnsByRole:
    """Return the columns of each bead type's isotopes, as in "0 140"; or else the channel that is named as beads.

    A cell can be bright in one or two of these isotopes, but only a bead is bright in all of them.
    """
    column_by_mass = {get_channel_mass(index, column): column for column in range(len(index.channels))}
    if 140 not in column_by_mass:
        return _find_column_of_kind("value", index, "bead")
    mass_sets = [[mass for mass in bead_masses if mass in column_by_mass] for bead_masses in BEAD_MASSES]
    mass_sets.sort(key=len, reverse=True)
    usable_sets = [masses for masses in mass_sets if len(masses) >= 3] or mass_sets[:1]
    return {
        f"{set_index} {mass}": column_by_mass[mass]
        for set_index, masses in enumerate(usable_sets)
        for mass in masses
    }


def _find_singlet_columns(index: ChannelIndex, configured: ColumnsByRole) -> ColumnsByRole:
    """Return the columns that identify doublets: scatter pulse measures, or else DNA and the pulse's shape.

    A `configured` channel replaces the DNA channel, and takes precedence over scatter.
    """
    scatter = _find_scatter_columns(index)
    usable_directions = [
        direction
        for direction in ("fsc", "ssc")
        if f"{direction} a" in scatter and (f"{direction} h" in scatter or f"{direction} w" in scatter)
    ]
    if usable_directions and not configured:
        return {role: column for role, column in scatter.items() if role[:3] in usable_directions}
    dna = configured or _find_column_of_kind("value", index, "DNA")
    if not dna:
        return {}
    column_by_key = {normalise_name(channel): column for column, channel in enumerate(index.channels)}
    length = _select_first_column("length", column_by_key, ("eventlength", "celllength"))
    pulse_shape = {key: column_by_key[key] for key in GAUSSIAN_PARAMETERS if key in column_by_key}
    return dna | length | pulse_shape
