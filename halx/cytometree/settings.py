"""The user's settings of a gating tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from halx.errors import HalxError, format_suggestions

# The minimum leaf size of each method. The paper's is that of the R package.
DEFAULT_MIN_CELLS = {"valley": 25, "paper": 5}


@dataclass(frozen=True)
class TreeSettings:
    """The parameters of `Cytometree`, validated on construction. `first_markers` are column indices."""

    method: str = "valley"
    threshold: float = 0.1  # the minimum D of a gate
    min_cells: int | None = None
    max_leaves: int | None = None
    first_markers: Sequence[int] = ()
    skip_zeros: bool = False

    def __post_init__(self) -> None:
        if self.method not in list(DEFAULT_MIN_CELLS):
            suggestions = format_suggestions(str(self.method), DEFAULT_MIN_CELLS)
            raise HalxError(f'method is {self.method!r}, not "valley" or "paper".{suggestions}')
        if not (isinstance(self.threshold, Real) and self.threshold >= 0):
            raise HalxError(f"threshold is {self.threshold!r}, but must be a number, 0 or more.")
        for name in ("min_cells", "max_leaves"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, Integral) or value < 1):
                raise HalxError(f"{name} is {value!r}, but must be a whole number, 1 or more.")
        if len(set(self.first_markers)) < len(self.first_markers):
            raise HalxError("first_markers names a marker twice. List each once.")
        if self.skip_zeros and self.method != "paper":
            raise HalxError('skip_zeros belongs to the method "paper". Remove it: "valley" allows for zeros.')

    @property
    def min_leaf_cells(self) -> int:
        """The minimum leaf size: `min_cells`, or the default of `method`."""
        return self.min_cells or DEFAULT_MIN_CELLS[self.method]
