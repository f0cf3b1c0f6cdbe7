"""What the rules need to know of a cohort before any job runs. It imports nothing that Snakemake lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from halx.cohort.config_types import ComparisonConfig, Config
from halx.cohort.label_names import read_label_names
from halx.cohort.pregates import LAB_GATE_KEY
from halx.cohort.sample_sheet import DESIGN_COLUMNS, Sample, pseudonymise_column
from halx.cohort.shards import ShardPlan, estimate_read_cost_gb
from halx.cohort.simulated_populations import POPULATIONS
from halx.io.archive import read_metadata
from halx.io.file_parts import EventSource
from halx.io.user_tables import normalise_column_name
from halx.populations.sources.lab_gates import LAB_GATES_SOURCE
from halx.populations.sources.manual import MANUAL_SOURCE
from halx.populations.sources.registry import PopulationSource, list_sources
from halx.preprocessing.alignment.stored_format import StoredAlignment
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cleaning.fits import PregateFit
from halx.preprocessing.gates.gate_file import GateFile
from halx.preprocessing.preparation import Preparation
from halx.statistics.comparisons.planning import build_designs, get_configured_columns, list_comparisons
from halx.statistics.design.replicates import is_batch_or_block_column


@dataclass
class Cohort:
    """A config with the user's tables that it names, from which the rules' parameters are built.

    Attributes:
        config: The validated config.
        samples: The rows of the sample sheet.
        preparation: The markers, compensation, transforms and pre-gates.
        labelled_samples: The samples that have manual labels.
        is_simulated: Whether any file has simulated data.
        expected_size_gb: The total size of event files that a rule has yet to write; None for existing files.
        gate_file: The lab's gates, if the config names a file of them.
        results_root: The parent of `output_directory`.
    """

    config: Config
    samples: Sequence[Sample]
    preparation: Preparation
    labelled_samples: Sequence[Sample] = ()
    is_simulated: bool = False
    expected_size_gb: float | None = None
    gate_file: GateFile | None = None
    results_root: Path = Path("results")

    @property
    def output_directory(self) -> Path:
        """The directory of the cohort's results."""
        return self.results_root / self.config["name"]

    @property
    def event_sources(self) -> dict[str, EventSource]:
        """The file, or part of a file, that has each sample's events, by sample name."""
        return {sample.name: sample.event_source for sample in self.samples}

    def get_config_path(self, *keys: str) -> Path | None:
        """Return the path that the config has under the nested `keys`, or None if the last key is not set."""
        *section_keys, key = keys
        section: Mapping[str, Any] = self.config
        for section_key in section_keys:
            section = section[section_key]
        return Path(section[key]) if key in section else None

    def get_markers(self, *roles: str) -> list[str]:
        """Return the names of the panel's markers that have one of `roles`."""
        return [marker.name for marker in self.preparation.select_roles(*roles).markers]

    def get_column(self, name: str) -> dict[str, str]:
        """Return the column `name` of `get_sheet_rows()` by sample; empty if there is no such column."""
        return {row["sample"]: row[name] for row in self.get_sheet_rows() if name in row}

    def get_sheet_rows(self, extra_columns: Sequence[str] = ()) -> tuple[dict[str, str], ...]:
        """Return the sheet's rows as jobs get them: the columns that the analysis uses, and `extra_columns`.

        This is the only route from the sheet to a job. Any column that the user did not name is pseudonymised, so
        no output can contain its values.
        """
        selected_columns = {
            *DESIGN_COLUMNS,
            *self._compared_columns,
            *self._inferred_columns,
            *map(normalise_column_name, extra_columns),
        }
        return tuple(
            {"sample": sample.name}
            | {column: value for column, value in sample.columns.items() if column in selected_columns}
            | {
                column: codes[sample.name]
                for column, codes in self._pseudonyms.items()
                if column in selected_columns
            }
            for sample in self.samples
        )

    @cached_property
    def _compared_columns(self) -> set[str]:
        """The columns that the comparisons name."""
        return {column for comparison in self.comparisons for column in get_configured_columns(comparison)}

    @cached_property
    def _inferred_columns(self) -> set[str]:
        """The columns that some design uses as a batch or a block because of their headings."""
        rows = [{"sample": sample.name, **sample.columns} for sample in self.samples]
        headings = rows[0] if rows else {}
        candidates = set(filter(is_batch_or_block_column, headings)) - set(DESIGN_COLUMNS)
        if not candidates:
            return set()
        adjusted_columns: set[str] = set()
        for design in build_designs(rows, self.comparisons):
            for fitted_design in (design, *design.pairwise_designs):
                replicates = fitted_design.replicates
                adjusted_columns.update(replicates.fixed_effect_columns, replicates.block_columns)
        return candidates & adjusted_columns

    @cached_property
    def _pseudonyms(self) -> dict[str, dict[str, str]]:
        """The pseudonyms by column and sample, for every column that the user did not name."""
        if not self.samples:
            return {}
        public_columns = {
            *DESIGN_COLUMNS,
            *self._compared_columns,
            *map(normalise_column_name, self.config["share"]["columns"]),
        }
        first_sample = self.samples[0]
        return {
            column: pseudonymise_column(self.samples, column)
            for column in first_sample.columns
            if (first_sample.subject_source if column == "subject" else column) not in public_columns
        }

    @cached_property
    def comparisons(self) -> list[ComparisonConfig]:
        """The entries of the config's `comparison`."""
        return list_comparisons(self.config.get("comparison"))

    def get_subjects_and_centres(self) -> dict[str, tuple[str, str]]:
        """Return each sample's subject and centre; empty unless the sheet has both columns."""
        subjects = self.get_column("subject")
        if not subjects:
            return {}
        return {sample: (subjects[sample], centre) for sample, centre in self.get_column("centre").items()}

    def get_label_sources(self) -> tuple[Sample, ...]:
        """Return `labelled_samples` without their sheet columns, so that editing those reruns no labelling job."""
        return tuple(replace(sample, columns={}) for sample in self.labelled_samples)

    def get_label_names(self) -> dict[str, str]:
        """Return the manual populations' names by label, from the simulation or the config's `populations`."""
        if "simulation" in self.config:
            return {str(label): population.name for label, population in enumerate(POPULATIONS, 1)}
        path = self.get_config_path("populations")
        return read_label_names(path) if path else {}

    def get_sources(self, **traits: bool) -> tuple[PopulationSource, ...]:
        """Return the cohort's sources of populations whose fields have the values in `traits`."""
        sources = list_sources(self) if self.samples else []
        return tuple(
            source
            for source in sources
            if all(getattr(source, trait) == value for trait, value in traits.items())
        )

    def get_methods(self, **traits: bool) -> list[str]:
        """Return the `method` of each source in `get_sources(**traits)`."""
        return [source.method for source in self.get_sources(**traits)]

    @cached_property
    def shards(self) -> ShardPlan:
        """The assignment of samples to jobs, by the cost of reading them."""
        if self.expected_size_gb is not None:
            return ShardPlan(dict.fromkeys(self.event_sources, self.expected_size_gb / len(self.samples)))
        samples_per_file = Counter(sample.file for sample in self.samples)
        return ShardPlan(
            {
                sample.name: estimate_read_cost_gb(sample.file) / samples_per_file[sample.file]
                for sample in self.samples
            }
        )

    @property
    def fits_alignment(self) -> bool:
        """Whether this run fits a batch alignment. Otherwise a saved model's is used, if it has one."""
        return bool(self.config["alignment"]["references"])

    @cached_property
    def _saved_preprocessing(self) -> dict[str, Any]:
        """The preprocessing that is stored with the config's `model`; empty without a model."""
        model = self.get_config_path("model")
        return read_metadata(model)["extra"] if model else {}

    @property
    def saved_alignment(self) -> StoredAlignment | None:
        """The batch alignment that is stored with the config's `model`, if any."""
        return self._saved_preprocessing.get("alignment")

    @property
    def pregate_fit(self) -> Path | tuple[PregateFit, ...] | None:
        """The fit of the automatic pre-gates: a saved model's, else the path of this run's, or None without any."""
        if saved_fit := self._saved_preprocessing.get("pregate_fit"):
            return tuple(saved_fit)
        has_automatic_pregates = any(
            pregate.is_automatic and pregate.gate != LAB_GATE_KEY for pregate in self.preparation.pregates
        )
        return self.output_directory / "work" / "pregates.json" if has_automatic_pregates else None

    @property
    def parsed_gates_path(self) -> Path:
        """The path of the lab's gates once they are parsed and verified."""
        return self.output_directory / "work" / "gates.json"

    @property
    def lab_pregates_path(self) -> Path | None:
        """`parsed_gates_path` if one of the lab's gates is a pre-gate, and else None."""
        has_lab_pregates = any(pregate.gate == LAB_GATE_KEY for pregate in self.preparation.pregates)
        return self.parsed_gates_path if has_lab_pregates else None

    @property
    def ground_truth(self) -> tuple[str, tuple[str, ...]]:
        """The method that the others are scored against, and its samples; none if there is only one terminal gate."""
        if self.labelled_samples:
            return MANUAL_SOURCE.method, tuple(sample.name for sample in self.labelled_samples)
        if self.gate_file:
            terminal_paths = set(self.gate_file.paths) - {path[:-1] for path in self.gate_file.paths}
            if len(terminal_paths) > 1:
                return LAB_GATES_SOURCE.method, tuple(self.gate_file.strategies)
        return LAB_GATES_SOURCE.method, ()

    def get_raw_cell_files(self, *roles: str) -> CellFiles:
        """Return the parameter that reads the markers with `roles` before ingest."""
        preparation = self.preparation.select_roles(*roles)
        if "type" not in roles:
            preparation = replace(preparation, pregates=())
        return CellFiles(self.event_sources, preparation, len(self.shards.shard_indices))

    def get_cell_files(self, *roles: str, aligned: bool = True) -> CellFiles:
        """Return the parameter that reads the markers with `roles` after ingest, with any alignment if `aligned`."""
        work_directory = self.output_directory / "work"

        def list_shard_paths(rule_name: str) -> tuple[Path, ...]:
            """Return the output path of the rule `rule_name` for each shard."""
            return tuple(
                work_directory / rule_name / f"shard{index}.npz" for index in self.shards.shard_indices
            )

        alignment = work_directory / "alignment.json" if self.fits_alignment else self.saved_alignment
        batches = dict.fromkeys(self.event_sources, "") | self.get_column("batch")
        has_state_markers = "state" in roles and self.get_markers("state")
        return replace(
            self.get_raw_cell_files(*roles),
            ingested=list_shard_paths("ingest"),
            checked=list_shard_paths("ingest_state") if has_state_markers else (),
            alignment=alignment if aligned else None,
            batches=batches if aligned and alignment else {},
        )
