"""One sample's events within a file that holds several, such as a FlowJo concatenation."""

import re
from dataclasses import dataclass
from pathlib import Path

_EXPRESSION_PATTERN = re.compile(r"(?P<channel>.+?) *= *(?P<low>-?[\d.]*\d)(?: *\.\. *(?P<high>-?[\d.]*\d))?")


@dataclass(frozen=True)
class FilePart:
    """The events of `file` whose value in `channel` is from `low` to `high`, inclusive."""

    file: Path
    channel: str
    low: float
    high: float

    @classmethod
    def from_expression(cls, file: Path, expression: str) -> FilePart | None:
        """Parse an `expression` such as "SampleID=3" or "SampleID=2.5..3.5". Return None if it is invalid."""
        match = _EXPRESSION_PATTERN.fullmatch(expression)
        if not match:
            return None
        try:
            return cls(file, match["channel"], float(match["low"]), float(match["high"] or match["low"]))
        except ValueError:
            return None

    def __str__(self) -> str:
        return f"{self.file} ({self.channel} {self.low:g})"


type EventSource = Path | FilePart


def get_source_path(source: EventSource) -> Path:
    """Return the path of the file that holds the events of `source`."""
    return source.file if isinstance(source, FilePart) else source
