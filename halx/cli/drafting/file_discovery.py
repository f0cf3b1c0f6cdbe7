"""Find the event files in a directory that belong to one cohort."""

from collections import Counter
from pathlib import Path

from halx.cohort.antigens import get_canonical_name
from halx.cohort.marker_names import normalise_name, strip_conjugate
from halx.errors import HalxError
from halx.io.fcs.header import FcsHeader
from halx.io.formats import FCS_SUFFIXES, EventFileHeader, get_format_suffix, read_header


def read_cohort_headers(directory: Path) -> tuple[list[EventFileHeader], list[str]]:
    """Return the headers of the cohort's files in `directory`, and a message for each file that is excluded."""
    headers = []
    exclusions = []
    for path in _find_event_files(directory):
        try:
            header = read_header(path)
        except HalxError as error:
            exclusions.append(str(error))
            continue
        if isinstance(header, FcsHeader) and not header.n_events:
            exclusions.append(f"{path}: has 0 events.")
        elif path.name.startswith("Compensation Controls"):  # FACSDiva's name for them
            exclusions.append(f"{path}: is a compensation control.")
        else:
            headers.append(header)
    if not headers:
        raise HalxError("\n".join([f"{directory}: no file can be used.", *exclusions]))
    # The directory may also hold label tables or another panel. The cohort's panel has the most columns in all.
    file_counts = Counter(map(_get_column_names, headers))
    main_keys = _normalise_column_names(max(file_counts, key=lambda names: file_counts[names] * len(names)))
    matches_main_panel = {
        names: 2 * len(_normalise_column_names(names) & main_keys) > len(main_keys) for names in file_counts
    }
    cohort_headers = []
    for header in headers:
        if matches_main_panel[_get_column_names(header)]:
            cohort_headers.append(header)
        else:
            exclusions.append(f"{header.path}: has other channels than the rest.")
    return cohort_headers, exclusions


def _find_event_files(directory: Path) -> list[Path]:
    """Return the FCS files in `directory`, else those below it; and CSV files only if there is no FCS file."""
    if not directory.is_dir():
        raise HalxError(f"{directory}: is not a directory. Name the directory that holds the FCS files.")
    for suffixes in (FCS_SUFFIXES, (".csv",)):
        for glob in (directory.glob, directory.rglob):
            paths = [
                path
                for path in sorted(glob("*"))
                if get_format_suffix(path) in suffixes
                and not any(part.startswith(".") for part in path.relative_to(directory).parts)
                and path.is_file()
            ]
            if paths:
                return paths
    raise HalxError(f"{directory}: holds no .fcs, .fcs.gz, .lmd or .csv file.")


def _get_column_names(header: EventFileHeader) -> frozenset[str]:
    """Return each column's marker name in `header`, or its channel name if it has none."""
    return frozenset(
        marker or channel for marker, channel in zip(header.markers, header.channels, strict=True)
    )


def _normalise_column_names(names: frozenset[str]) -> set[str]:
    """Return `names` in a form that is equal for different spellings and conjugates of one antigen."""
    return {normalise_name(get_canonical_name(name) or strip_conjugate(name) or name) for name in names}
