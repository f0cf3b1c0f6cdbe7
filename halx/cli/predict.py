"""`halx predict`: ingest new files, and apply each source that a saved model's run supports, in one process."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from halx.cohort.config import resolve_config
from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError, log_warning
from halx.io.archive import read_metadata
from halx.io.atomic import write_atomically
from halx.pipeline.model_archive import ModelFiles
from halx.pipeline.planning.cohort import Cohort
from halx.pipeline.planning.loading import load_lab_gates
from halx.populations.counts import write_event_counts, write_population_counts
from halx.populations.source_files import CLUSTER_METHOD, SourceFiles
from halx.populations.sources.registry import PredictionRequest, load_source_definitions
from halx.populations.store import read_outlier_counts
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.header_validation import validate_headers
from halx.preprocessing.ingest import fit_cohort_pregates, ingest_samples, read_ingested_samples
from halx.preprocessing.preparation import read_preparation


def predict_files(
    model: Path,
    files: Sequence[Path],
    output_directory: Path,
    cv_scores: Sequence[float],
    batch: str | None,
    compensation: str | None,
    gates: Path | None,
) -> None:
    """Label the events of `files` with the saved `model`, and write the labels and tables to `output_directory`.

    Args:
        model: A run's model.npz. That run's cell types, cluster names and predictors are applied too.
        files: The event files.
        output_directory: A new or empty directory, which is filled completely or not at all.
        cv_scores: The depths to report; if empty, the model's.
        batch: The batch of all `files`, if the model aligns batches.
        compensation: "file", "none" or the path of a spillover matrix; if None, as in training.
        gates: A workspace that includes `files`, if one of the lab's gates is a pre-gate.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise HalxError(f"{output_directory} already holds files. Name a new directory with --output.")
    settings = {"name": "new", "samples": "", "model": str(model), "depths": {"cv_scores": list(cv_scores)}}
    if compensation:
        settings["compensation"] = compensation
    if gates:
        settings["gates"] = str(gates)
    config = resolve_config(settings, "options")
    cohort = Cohort(config, _build_samples(files, batch), read_preparation(config))
    load_lab_gates(cohort)
    for warning in validate_headers(cohort.samples, cohort.preparation):
        log_warning(warning)
    with write_atomically(output_directory.absolute()) as staging_directory:
        staging_directory.mkdir()
        with TemporaryDirectory(dir=staging_directory) as results_root:
            cohort = replace(cohort, results_root=Path(results_root))
            _predict_cohort(cohort, ModelFiles.from_model(model), batch or "", staging_directory)
    typer.echo(f"Counts: {output_directory / 'counts.tsv'}")


def build_sample_names(paths: Sequence[Path]) -> list[str]:
    """Return a name for each of the distinct `paths`: its stem, or the end of its path if the stem repeats.

    That end has as few directories as make the names unique, so that outputs do not disclose where data are stored.
    """
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    stem_counts = Counter(map(str.casefold, stems))
    for part_count in range(1, max(len(path.parts) for path in paths) + 1):
        names = [
            stem if stem_counts[stem.casefold()] == 1 else str(Path(*path.parts[-part_count:]))
            for stem, path in zip(stems, paths, strict=True)
        ]
        if len(set(map(str.casefold, names))) == len(names):
            return names
    return [str(path) for path in paths]  # some differ only in case


def _build_samples(files: Sequence[Path], batch: str | None) -> list[Sample]:
    """Return a sample in `batch` for each distinct path in `files`, sorted by name."""
    paths = list(dict.fromkeys(files))
    columns = {"batch": batch} if batch else {}
    samples = [
        Sample(name, path, None, columns) for name, path in zip(build_sample_names(paths), paths, strict=True)
    ]
    return sorted(samples, key=lambda sample: sample.name)


def _predict_cohort(cohort: Cohort, model_files: ModelFiles, batch: str, output_directory: Path) -> None:
    """Write the outputs for `cohort` to `output_directory`, and intermediate files to the cohort's results."""
    cells = _ingest_cohort(cohort)
    request = PredictionRequest(
        cells=cells,
        model=model_files.model,
        run_directory=model_files.cell_types.parent,
        naming=model_files.naming,
        depths=cohort.config["depths"],
        output_directory=output_directory,
    )
    files_by_method = _apply_sources(request, cohort.output_directory)
    leaf_counts = files_by_method[CLUSTER_METHOD].leaf_counts
    write_event_counts(
        cells.ingested, leaf_counts, output_directory / "events.tsv", output_directory / "pregates.tsv"
    )
    _write_subject_scores(model_files, cells, files_by_method, batch, output_directory / "subject_scores.tsv")
    outlier_counts = read_outlier_counts(leaf_counts)
    for entry in read_ingested_samples(cells.ingested):
        fraction = outlier_counts[entry["name"]] / entry["kept"]
        typer.echo(
            f"{entry['name']}: {entry['kept']:,} cells of {entry['events']:,} events, {fraction:.1%} outliers"
        )


def _ingest_cohort(cohort: Cohort) -> CellFiles:
    """Run the workflow's ingest steps on the type markers of `cohort`, and return the parameter that reads them."""
    raw_cells = cohort.get_raw_cell_files("type")
    cells = cohort.get_cell_files("type")
    cells.ingested[0].parent.mkdir(parents=True)
    if isinstance(cohort.pregate_fit, Path):  # the model predates the fitting of pre-gates to a cohort
        fit_cohort_pregates(raw_cells, cohort.pregate_fit)
    if gates := cohort.get_config_path("gates"):
        from halx.preprocessing.gates.verification import parse_gates

        parse_gates(
            gates, cohort.event_sources, cohort.parsed_gates_path, cohort.preparation.lab_pregate_names
        )
    for shard, path in enumerate(cells.ingested):
        shard_cells = raw_cells.select_shard({"shard": shard})
        ingest_samples(shard_cells, path, None, cohort.pregate_fit, cohort.lab_pregates_path)
    return cells


def _apply_sources(request: PredictionRequest, results_directory: Path) -> dict[str, SourceFiles]:
    """Run every source's `predict` on `request`, and count the named populations. Return the files by method.

    Labels go to the user's output directory, and a source's other files to `results_directory`.
    """
    files_by_method = {}
    named_sources = []
    for definition in load_source_definitions():
        if not definition.predict:
            continue
        method = definition.source.method
        labels = request.output_directory / ("labels" if method == CLUSTER_METHOD else method)
        files = replace(SourceFiles.from_results(results_directory, method), labels=labels)
        files_by_method[method] = files
        if definition.predict(request, files) and definition.source.named:
            named_sources.append(files)
    if named_sources:
        write_population_counts(named_sources, request.output_directory / "population_counts.tsv")
    return files_by_method


def _write_subject_scores(
    model_files: ModelFiles, cells: CellFiles, sources: Mapping[str, SourceFiles], batch: str, table: Path
) -> None:
    """Score the samples in `cells` and write `table`, if the run of `model_files` saved predictors for its model."""
    if not model_files.predictors.is_file():
        return
    document = json.loads(model_files.predictors.read_text())
    if document.get("predictors") and document["model"] == read_metadata(model_files.model)["fingerprint"]:
        from halx.statistics.prediction.scoring import score_subjects

        labels = {method: files.labels for method, files in sources.items()}
        score_subjects(document, cells, labels, batch, table)
