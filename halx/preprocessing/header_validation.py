"""Validation of every file's header against the panel and the config, before any job runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halx.cohort.antigens import are_different_antigens, parse_marker_name
from halx.cohort.channel_matching import get_channel_index
from halx.cohort.marker_names import normalise_name, strip_conjugate
from halx.cohort.panel import Marker
from halx.cohort.sample_sheet import Sample
from halx.cohort.spillover import has_spillover_matrix
from halx.errors import HalxError, raise_if_problems
from halx.io.fcs.header import FcsHeader
from halx.io.formats import EventFileHeader, read_header
from halx.preprocessing.preparation import ColumnMapping, Preparation


class _MappedFile(NamedTuple):
    """A readable file, with its name in messages."""

    name: str
    header: EventFileHeader
    columns: ColumnMapping


def validate_headers(samples: Sequence[Sample], preparation: Preparation) -> list[str]:
    """Check that the files of `samples` have all that `preparation` needs, and return warnings for the user.

    Raise one HalxError that lists each problem with all the files that have it.
    """
    read_errors, warnings, mapped_files = [], [], []
    files_by_problem: dict[str, list[str]] = defaultdict(list)
    paths = {sample.file for sample in samples}
    are_names_unique = len({path.name for path in paths}) == len(paths)
    for sample in samples:
        try:
            header = read_header(sample.file)
        except HalxError as error:
            read_errors.append(str(error))
            continue
        file_name = sample.file.name if are_names_unique else str(sample.file)
        columns, problems = preparation.locate_columns(header)
        mapped_files.append(_MappedFile(file_name, header, columns))
        if sample.part and sample.part.channel not in header.channels:
            problems.append(f'there is no channel "{sample.part.channel}", which events_where names')
        # A CSV file without events fails to open; counting its events would mean parsing it.
        if isinstance(header, FcsHeader) and not header.n_events:
            problems.append("there are 0 events. Remove it from the samples")
        for problem in problems:
            files_by_problem[problem].append(file_name)
        if header.more_datasets:
            warnings.append(f"{sample.file} holds more than one data set; only the first is read.")

    for marker in preparation.markers:
        if marker.channel:
            for file_name, problem in _find_antigen_mismatches(mapped_files, marker):
                files_by_problem[problem].append(file_name)
    if preparation.compensation == "none":
        for file_name, problem in _find_mixed_compensation(mapped_files):
            files_by_problem[problem].append(file_name)
    messages = [
        f"{_format_file_names(file_names, len(samples))}: {problem}."
        for problem, file_names in files_by_problem.items()
    ]
    raise_if_problems(read_errors + messages)
    return warnings


def _format_file_names(file_names: Sequence[str], sample_count: int) -> str:
    """Return the distinct `file_names`, or their count if they are those of all of more than three samples."""
    if len(file_names) == sample_count > 3:
        return f"All {sample_count} files"
    return ", ".join(dict.fromkeys(file_names))


def _find_antigen_mismatches(files: Sequence[_MappedFile], marker: Marker) -> Iterator[tuple[str, str]]:
    """Yield (file name, problem) where the channel to which `marker` is pinned does not carry it.

    That is where a file names another antigen on it, or names none although other files do.
    """
    aliases = {normalise_name(name) for name in marker.also_named.split(";")} - {""}
    matches = [
        (file, file.columns.markers[marker.name]) for file in files if marker.name in file.columns.markers
    ]
    is_named_anywhere = any(
        parse_marker_name(file.header.markers[column]).antigens for file, column in matches
    )
    for file, column in matches:
        header = file.header
        name = header.markers[column] or header.channels[column]
        is_unnamed = not strip_conjugate(name) or name == header.channels[column]
        is_omitted = (
            is_named_anywhere
            and is_unnamed
            and any(parse_marker_name(other_name).antigens for other_name in header.markers)
        )
        is_alias = normalise_name(name) in aliases or normalise_name(strip_conjugate(name)) in aliases
        if (is_omitted or are_different_antigens(marker.name, name)) and not is_alias:
            reason = "names no antibody" if is_omitted else "is another antigen"
            problem = (
                f'marker "{marker.name}" is pinned to {get_channel_index(header).describe_column(column)}, '
                f"which {reason}. Remove the marker or those files; or, if it is {marker.name} all the same, "
                f'put "{name}" in the panel\'s also_named column'
            )
            yield file.name, problem


def _find_mixed_compensation(files: Sequence[_MappedFile]) -> Iterator[tuple[str, str]]:
    """Yield (file name, problem) for each uncompensated file with a matrix, if any of `files` is compensated."""
    compensated_names = [file.name for file in files if file.columns.is_compensated]
    if not compensated_names:
        return
    problem = (
        f"the values are not compensated, and those of {compensated_names[0]} are. "
        'Set "compensation: file", which leaves compensated exports as they are'
    )
    for file in files:
        if not file.columns.is_compensated and has_spillover_matrix(file.header):
            yield file.name, problem
