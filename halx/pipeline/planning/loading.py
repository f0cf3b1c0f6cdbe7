"""Build a `Cohort` from a config, and report all of its errors before any job runs."""

from collections.abc import Callable
from pathlib import Path

from halx.cohort.channel_kinds import find_label_column
from halx.cohort.config_types import Config
from halx.cohort.count_table import read_count_table
from halx.cohort.curation_table import build_model_mismatch_error, format_model_id, read_curation
from halx.cohort.panel import Marker
from halx.cohort.sample_sheet import Sample, read_samples
from halx.cohort.simulation import build_study_panel, build_study_sheet
from halx.errors import HalxError, format_suggestions, log_warning, raise_if_problems
from halx.io.archive import read_metadata
from halx.io.fcs.text_segment import SIMULATED_COMMENT
from halx.io.formats import read_header
from halx.io.user_tables import normalise_column_name
from halx.pipeline.planning.alignment import validate_alignment
from halx.pipeline.planning.cohort import Cohort
from halx.populations.sources.registry import load_source_definitions
from halx.preprocessing.gates.gate_file import read_gate_file
from halx.preprocessing.gates.shared_compensation import adopt_gate_matrices
from halx.preprocessing.header_validation import validate_headers
from halx.preprocessing.preparation import Preparation, read_preparation
from halx.statistics.comparisons.planning import build_designs

SIMULATED_EVENT_BYTES = 190
MAX_SAMPLES_IN_MESSAGE = 10


class _ErrorCollector:
    """Collects the lines of HalxErrors in `messages`, so that one error can list them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def call_function[Result](self, function: Callable[..., Result], *arguments: object) -> Result | None:
        """Return `function(*arguments)`, or record its HalxError and return None."""
        try:
            return function(*arguments)
        except HalxError as error:
            self.messages += str(error).splitlines()
            return None


def load_cohort(config: Config, validate: bool = True) -> Cohort:
    """Return the cohort that `config` describes, or raise one HalxError that lists all of its errors.

    A job on a compute cluster passes `validate=False`, since the main process has validated the cohort.
    """
    errors = _ErrorCollector()
    if "simulation" in config:
        cohort = _build_simulated_cohort(config)
    elif "samples" in config:
        cohort = _read_cohort(config, errors)
    else:
        cohort = Cohort(config, [], Preparation(()))  # the config has only a count table, for its variability
    errors.call_function(
        load_lab_gates, cohort
    )  # before validation, since the gates may supply the spillover matrix
    if validate:
        _validate_cohort(cohort, errors)
    raise_if_problems(errors.messages)
    return cohort


def load_lab_gates(cohort: Cohort) -> None:
    """Set `cohort.gate_file`, and make `cohort.preparation` compensate each file as its gates do."""
    pregate_names = cohort.preparation.lab_pregate_names
    path = cohort.get_config_path("gates")
    if not path:
        if pregate_names:
            raise HalxError(
                f'The pre-gate "{pregate_names[0]}" is one of the lab\'s gates. Name their file, as `gates`.'
            )
        return
    # Types that are learnt from the gated samples can be applied to samples that have no gates.
    allow_unmatched = cohort.config.get("cell_types") == {"learn": "gates"} and not pregate_names
    cohort.gate_file = read_gate_file(path, cohort.event_sources, allow_unmatched)
    compensation = cohort.config.get("compensation")
    matrix_path = None if compensation in ("file", "none") else compensation
    preparation = adopt_gate_matrices(cohort.preparation, cohort.gate_file, cohort.event_sources, matrix_path)
    if preparation != cohort.preparation:
        log_warning(
            f"Every analysis is compensated as the gates in {path.name} are, whatever the files' matrices."
        )
    cohort.preparation = preparation
    cohort.gate_file.validate_pregates(pregate_names)


def _read_cohort(config: Config, errors: _ErrorCollector) -> Cohort:
    """Read the sample sheet, panel and file headers of `config`. Raise at once if either table has `errors`."""
    samples = errors.call_function(read_samples, config["samples"])
    preparation = errors.call_function(read_preparation, config)
    if samples is None or preparation is None:
        raise HalxError("\n".join(errors.messages))
    labelled_samples = []
    is_simulated = False
    for sample in samples:
        if header := errors.call_function(read_header, sample.file):
            if sample.labels is not None or find_label_column(header) is not None:
                labelled_samples.append(sample)
            is_simulated |= header.keywords.get("$COM") == SIMULATED_COMMENT
    return Cohort(config, samples, preparation, labelled_samples, is_simulated)


def _build_simulated_cohort(config: Config) -> Cohort:
    """Return the cohort of the `simulation` in `config`, whose files a rule has yet to write."""
    data_directory = Path("results", "simulated-data", config["name"])
    samples = [
        Sample(row.pop("sample"), data_directory / row.pop("file"), None, row)
        for row in build_study_sheet(config["simulation"])
    ]
    panel = [Marker(row["marker"], row["channel"], row["role"]) for row in build_study_panel()]
    return Cohort(
        config,
        samples,
        read_preparation(config, panel),
        labelled_samples=samples,
        is_simulated=True,
        expected_size_gb=config["simulation"]["cells"] * SIMULATED_EVENT_BYTES / 1e9,
    )


def _validate_cohort(cohort: Cohort, errors: _ErrorCollector) -> None:
    """Add to `errors` every error in the file headers, tables and settings of `cohort`, and log its warnings."""
    if cohort.samples and cohort.expected_size_gb is None:
        for warning in errors.call_function(validate_headers, cohort.samples, cohort.preparation) or ():
            log_warning(warning)
    if count_table := cohort.get_config_path("variability", "counts"):
        errors.call_function(read_count_table, count_table)
    if not cohort.samples:
        return
    for validator in (_validate_curation, Cohort.get_label_names, validate_alignment):
        errors.call_function(validator, cohort)
    for definition in load_source_definitions():
        if definition.validate and definition.is_enabled(cohort):
            errors.call_function(definition.validate, cohort)
    errors.call_function(_validate_sheet, cohort)


def _validate_curation(cohort: Cohort) -> None:
    """Raise HalxError if the curation table of `cohort` is malformed, or is not for the config's `model`."""
    curation = cohort.get_config_path("curation")
    if not curation:
        return
    curated_model_id = read_curation(curation)[0]
    if model := cohort.get_config_path("model"):
        model_id = format_model_id(read_metadata(model)["fingerprint"])
        if curated_model_id != model_id:
            raise build_model_mismatch_error(curation, curated_model_id, model_id)


def _validate_sheet(cohort: Cohort) -> None:
    """Raise HalxError for unknown columns or levels, too few subjects, or a confounded batch or covariate."""
    rows = [{"sample": sample.name, **sample.columns} for sample in cohort.samples]
    sheet_name = Path(cohort.config.get("samples", "samples.tsv")).name
    designs = build_designs(rows, cohort.config.get("comparison"), sheet_name)
    for design in {design.config_index: design for design in designs}.values():
        excluded_samples = [cohort.samples[row].name for row in design.excluded_rows]
        if not excluded_samples:
            continue
        names = ", ".join(excluded_samples[:MAX_SAMPLES_IN_MESSAGE])
        if len(excluded_samples) > MAX_SAMPLES_IN_MESSAGE:
            names += f" and {len(excluded_samples) - MAX_SAMPLES_IN_MESSAGE} more"
        log_warning(
            f'comparison "{design.name}": excluded {names}, whose values in {sheet_name} are not among those compared.'
        )
    raise_if_problems(
        f'share.columns: {sheet_name} has no column "{column}".{format_suggestions(column, rows[0])}'
        for column in cohort.config["share"]["columns"]
        if normalise_column_name(column) not in rows[0]
    )
