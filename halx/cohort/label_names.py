"""Read the table that maps manual labels to population names."""

from pathlib import Path
from unicodedata import normalize

from halx.errors import HalxError
from halx.io.text import NUMBER_PATTERN
from halx.io.user_tables import read_table


def normalise_label(label: str) -> str:
    """Return the canonical text of `label`: "1" for "1.0" or "1,0", and single spaces between words."""
    number_text = normalize("NFKC", label)
    if NUMBER_PATTERN.fullmatch(number_text):
        number = float(number_text.replace(",", ".")) + 0  # adding 0 converts -0.0 to 0.0
        return f"{number:.15g}"
    return " ".join(label.split())


def read_label_names(path: Path) -> dict[str, str]:
    """Return the non-blank population names in the table at `path`, by normalised label."""
    name_by_label: dict[str, str] = {}
    for row in read_table(path, required=("label", "population")):
        label = normalise_label(row["label"])
        name = " ".join(row["population"].split())
        if name and name_by_label.setdefault(label, name) != name:
            raise HalxError(
                f'{path.name}, row {row.row_number}: label {label} is already named "{name_by_label[label]}".'
            )
    return name_by_label
