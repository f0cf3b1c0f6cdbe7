"""Identify an event file's format and read its header, without NumPy, which a workflow's host may lack."""

from pathlib import Path

from halx.io.csv_header import CsvHeader
from halx.io.fcs.header import FcsHeader, select_full_resolution_header

FCS_SUFFIXES = (".fcs", ".lmd")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")

type EventFileHeader = FcsHeader | CsvHeader


def get_format_suffix(path: Path) -> str:
    """Return the suffix of `path` that identifies its format, in lower case and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_header(path: str | Path) -> EventFileHeader:
    """Return the channels, markers and keywords of the FCS or CSV file at `path`, plain or gzipped."""
    path = Path(path)
    if get_format_suffix(path) in CSV_SUFFIXES:
        return CsvHeader(path)
    return select_full_resolution_header(FcsHeader(path))
