"""The table of every population's variance components, from each source's counts and from a user's table."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from halx.cohort.count_table import read_count_table
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_table
from halx.populations.source_files import SourceFiles
from halx.populations.sources.registry import PopulationSource
from halx.populations.store import PopulationCounts
from halx.statistics.variability.components import estimate_variance_components

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PopulationFractions:
    """A population's key in variability.tsv, and its fraction, subject and centre in each sample."""

    method: str
    population: str
    cluster: int | None
    kind: str
    fractions: ArrayLike
    subjects: Sequence[str]
    centres: Sequence[str]


def write_variability_table(
    subjects_and_centres: Mapping[str, Sequence[str]],
    sources: Sequence[PopulationSource],
    source_files: Sequence[SourceFiles],
    count_table: Path | None,
    variability: Path,
) -> None:
    """Fit the populations of `sources` and of the user's `count_table`, and write the table `variability`.

    `subjects_and_centres` has that pair for each sample name. `source_files` has an entry for each source's method.
    """
    files_by_method = {files.method: files for files in source_files}
    populations: list[PopulationFractions] = []
    for source in sources:
        populations += _read_source_fractions(source, files_by_method[source.method], subjects_and_centres)
    if count_table:
        populations += _read_table_fractions(count_table)
    rows = [_fit_population(population) for population in populations]
    for problem in dict.fromkeys(row["note"] for row in rows if row["note"]):
        logger.warning("%s", problem)
    columns = {column: [row[column] for row in rows] for column in get_table_columns("variability")}
    write_table(variability, columns)


def _fit_population(population: PopulationFractions) -> dict[str, object]:
    """Return the row of variability.tsv for `population`."""
    components = estimate_variance_components(population.fractions, population.subjects, population.centres)
    return {
        "method": population.method,
        "population": population.population,
        "kind": population.kind,
        "cluster": population.cluster,
        **asdict(components),
    }


def _read_source_fractions(
    source: PopulationSource, files: SourceFiles, subjects_and_centres: Mapping[str, Sequence[str]]
) -> Iterator[PopulationFractions]:
    """Yield the fractions of each distinct population of `source`, from its `files`."""
    counts = PopulationCounts.from_source(files)
    subjects, centres = zip(*(subjects_and_centres[sample] for sample in counts.samples), strict=True)
    method = source.part_of or source.method
    for population, fractions in zip(
        counts.populations.list_distinct(), counts.compute_fractions().T, strict=True
    ):
        # Listed under another method, an id would be mistaken for one of that method's ids.
        cluster = None if source.part_of else population.id
        yield PopulationFractions(method, population.name, cluster, source.kind, fractions, subjects, centres)


def _read_table_fractions(count_table: Path) -> Iterator[PopulationFractions]:
    """Yield the fractions of each population in the user's `count_table`."""
    for population, measurements in read_count_table(count_table).items():
        yield PopulationFractions(
            method="table",
            population=population,
            cluster=None,
            kind="gate",
            fractions=[measurement.fraction for measurement in measurements],
            subjects=[measurement.subject for measurement in measurements],
            centres=[measurement.centre for measurement in measurements],
        )
