"""Manual labels, from a `label` channel or column or from a file with one label per row."""

import numpy as np

from halx.cohort.channel_kinds import find_label_column
from halx.cohort.label_names import normalise_label
from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.io.csv_events import CsvFile
from halx.io.events import open_events
from halx.io.text import NUMBER_PATTERN
from halx.numerics.arrays import Int16Array
from halx.preprocessing.label_file import UNGATED_LABELS, encode_labels, read_label_file, validate_label_count


def read_manual_labels(sample: Sample) -> tuple[Int16Array, list[str]]:
    """Return a code for each event of `sample`, and the populations' names. Code k is `names[k - 1]`; 0 is ungated.

    A name is the label as written, such as "3" or "NK". Codes differ between samples, so match them by name.
    """
    label_indices, labels = _read_raw_labels(sample)
    label_names = [_get_population_name(label) for label in labels]
    used_indices = np.flatnonzero(np.bincount(label_indices))
    names = sorted({label_names[index] for index in used_indices} - {""}, key=_get_natural_sort_key)
    code_by_name = {name: code for code, name in enumerate(names, 1)}
    label_codes = np.array([code_by_name.get(name, 0) for name in label_names], np.int16)
    return label_codes[label_indices], names


def _read_raw_labels(sample: Sample) -> tuple[np.ndarray, list[str]]:
    """Return an index for each event of `sample`, and the distinct labels, as written, that it indexes."""
    file = open_events(sample.event_source)
    column = find_label_column(file.header)
    if sample.labels:
        return read_label_file(sample.labels, file)
    if column is None:
        raise HalxError(f'{sample.file}: has no "label" channel, and the sample sheet names no label file.')
    if isinstance(file, CsvFile):
        return encode_labels(file.path, file.iter_text_column(column))
    values = file.read_events(columns=[column])[:, 0]
    distinct_values = np.unique(values)
    validate_label_count(file.path, len(distinct_values))
    return np.searchsorted(distinct_values, values), [str(value) for value in distinct_values]


def _get_population_name(label: str) -> str:
    """Return the normalised `label`, or "" if it means ungated."""
    name = normalise_label(label)
    return "" if name.casefold() in UNGATED_LABELS else name


def _get_natural_sort_key(name: str) -> tuple[float, str]:
    """Return a key that sorts numbers by value, and other names after them."""
    return float(name) if NUMBER_PATTERN.fullmatch(name) else np.inf, name
