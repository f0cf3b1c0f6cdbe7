"""Bringing a results directory into line with its config: what is current stays, and the rest goes first."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from halx.cohort.curation_table import read_curation
from halx.errors import HalxError
from halx.pipeline.digests import DigestCache
from halx.pipeline.job import get_log_entry_name
from halx.pipeline.job_graph import Job
from halx.pipeline.lease import PlannedJob
from halx.pipeline.legacy import read_legacy_plan, read_legacy_record, read_sample_names
from halx.pipeline.manifest import Manifest, ManifestEntry, read_json, remove_empty_directories, write_json
from halx.pipeline.model_archive import archive_model, read_model_id
from halx.pipeline.ownership import Owner
from halx.pipeline.planning.cohort import Cohort

LOCAL_STATE_PATH = Path("work", ".state")


@dataclass(frozen=True)
class Study:
    """A results `directory`, and the `targets` of a whole run in it.

    Outputs in `persistent_directories` are slow or costly to make again: they stay until new ones replace them,
    and do not follow changes to the source.
    """

    directory: Path
    targets: Sequence[str]
    cohort: Cohort | None = None
    config_path: Path | None = None
    persistent_directories: Sequence[Path] = ()

    def is_persistent(self, paths: Iterable[Path]) -> bool:
        """Return whether any of `paths` is in a persistent directory."""
        return any(path.is_relative_to(root) for path in paths for root in self.persistent_directories)


@dataclass(frozen=True)
class LocalState:
    """What a run leaves for the next that names paths, and so is kept in work/. It can be lost without harm.

    `inputs` are the files in any results directory that the study reads, and `digests` a `DigestCache`'s entries.
    """

    config_path: str = ""
    inputs: list[str] = field(default_factory=list)
    digests: dict[str, list[Any]] = field(default_factory=dict)


def read_local_state(directory: Path) -> LocalState:
    """Return the state that the last run left in the results `directory`."""
    return LocalState(**read_json(directory / LOCAL_STATE_PATH))


class StudyUpdate:
    """What a run must do to a study's results. Nothing is deleted or moved before `delete_stale_outputs`.

    `jobs` are the study's, in topological order, and `input_digests` those of the files that no job writes.
    """

    def __init__(
        self, study: Study, jobs: Sequence[Job], input_digests: Mapping[Path, str], digests: DigestCache
    ) -> None:
        self.study = study
        self.manifest = Manifest(study.directory, digests.get_file_digest)
        self.jobs = {self.manifest.get_job_name(job.spec.log_path): job for job in jobs}
        self._input_digests = input_digests
        self._legacy = read_legacy_record(self.manifest)
        self._entries = self._legacy.entries | self.manifest.read_entries()
        self._owner_path = self.manifest.private_directory / "owner"

    def is_current(self, job: Job, current_jobs: set[Job]) -> bool:
        """Return whether `job` was run with its present key, after `current_jobs`, and its files are unchanged."""
        entry = self._entries.get(self.manifest.get_job_name(job.spec.log_path), ManifestEntry())
        if self.study.is_persistent(job.spec.outputs):
            has_same_key = entry.request_key == job.request_key
        else:
            has_same_key = entry.key == job.key and current_jobs.issuperset(job.dependencies)
        temporary_outputs = set(job.spec.temporary_outputs)
        return has_same_key and all(
            self.manifest.is_unchanged(path, digest)
            for path, digest in self.manifest.get_files(entry).items()
            if temporary_outputs.isdisjoint(path.parents)
        )

    def find_missing_temporary_outputs(self, job: Job) -> list[Path]:
        """Return the temporary outputs of a current `job` if any of their files is gone; a directory may remain."""
        if not job.spec.temporary_outputs:
            return []
        files = self.manifest.get_files(self._entries[self.manifest.get_job_name(job.spec.log_path)])
        is_complete = all(self.manifest.is_unchanged(path, digest) for path, digest in files.items())
        return [] if is_complete else job.spec.temporary_outputs

    def validate(self) -> None:
        """Raise HalxError if the run would replace another study's results, an input or a curated model."""
        self._validate_owner()
        outputs = {path.resolve(): path for job in self.jobs.values() for path in job.spec.outputs}
        for path in self._input_digests:
            if conflicts := outputs.keys() & {path, *path.parents}:
                raise HalxError(
                    f"{path} is an input, and this run would overwrite it as {outputs[conflicts.pop()]}. "
                    "Move it out of the results, or give the run another `name`."
                )
        for name, job in self.jobs.items():
            if self.manifest.model_path in job.spec.outputs:
                self._validate_curation(name, job)

    def build_plan(self) -> dict[str, PlannedJob]:
        """Return what the study's jobs need to know when they run, by name."""
        names = {job: name for name, job in self.jobs.items()}
        return {
            name: PlannedJob(
                job.key,
                job.request_key,
                [names[dependency] for dependency in job.dependencies if dependency in names],
                sorted(job.packages),
            )
            for name, job in self.jobs.items()
        }

    def delete_stale_outputs(self, current_jobs: Collection[Job]) -> None:
        """Delete the unchanged files of all but `current_jobs`, and move to kept/ what else is in their way."""
        self._migrate_legacy_record()
        manifest = self.manifest
        current_names = {name for name, job in self.jobs.items() if job in current_jobs}
        stale_names = self._entries.keys() - current_names - set(map(get_log_entry_name, current_names))
        stale_jobs = [job for job in self.jobs.values() if job not in current_jobs]
        stale_outputs = [
            path for job in stale_jobs for path in job.spec.outputs if not self.study.is_persistent([path])
        ]
        stale_files = {name: manifest.get_files(self._entries[name]) for name in stale_names}
        if any(manifest.model_path in paths for paths in (stale_outputs, *stale_files.values())):
            archive_model(manifest.model_path)  # while its cell types and predictors are still there
        inputs = self._find_all_inputs() if stale_names - self.jobs.keys() else set()
        edited_paths: list[Path] = []
        for name, files in stale_files.items():
            if self.study.is_persistent(files):
                continue
            job = self.jobs.get(name)
            # A file that no job will write again, and that some study reads, becomes the user's.
            files = {path: digest for path, digest in files.items() if job or path.resolve() not in inputs}
            edited_paths += manifest.delete_files(files, job.spec.outputs if job else ())
            manifest.delete_entry(name)
        manifest.keep_files(filter(Path.is_file, dict.fromkeys([*edited_paths, *stale_outputs])))
        remove_empty_directories(
            (path for files in stale_files.values() for path in files), manifest.directory
        )

    def write_state(self, digests: dict[str, list[Any]]) -> None:
        """Record the study as the owner of its results, and leave `digests` for the next run."""
        if owner := self._get_owner():
            write_json(self._owner_path, asdict(owner))
        config_path = str(self.study.config_path.resolve()) if self.study.config_path else ""
        inputs = [os.path.relpath(path) for path in self._find_inputs_in_results()]
        write_json(self.study.directory / LOCAL_STATE_PATH, vars(LocalState(config_path, inputs, digests)))

    def _find_inputs_in_results(self) -> list[Path]:
        """Return the input paths that are inside a `results` directory."""
        results_root = Path("results").resolve()
        return [
            path for path in self._input_digests if "results" in path.parts or results_root in path.parents
        ]

    def _find_all_inputs(self) -> set[Path]:
        """Return the real paths of this study's inputs, and of those that the others in results/ last read."""
        inputs = set(self._input_digests)
        for directory in Path("results").glob("*/"):
            if directory != self.study.directory:
                paths = read_local_state(directory).inputs + read_legacy_plan(directory).get("inputs", [])
                inputs.update(Path(path).resolve() for path in paths)
        return inputs

    def _migrate_legacy_record(self) -> None:
        """Write the legacy record's entries to the manifest, and delete the legacy files."""
        for name in self._legacy.entries:
            self.manifest.write_entry(name, self._entries[name])
        for path in self._legacy.paths:
            path.unlink(missing_ok=True)
        remove_empty_directories(self._legacy.paths, self.study.directory)

    def _get_owner(self) -> Owner | None:
        """Return this study's owner record, or None without a cohort and a config path."""
        cohort, config_path = self.study.cohort, self.study.config_path
        if not (cohort and config_path):
            return None
        data = {self._input_digests.get(sample.file.resolve(), "") for sample in cohort.samples} - {""}
        return Owner.from_paths(config_path, cohort.get_config_path("samples"), self.study.directory, data)

    def _validate_owner(self) -> None:
        """Raise `HalxError` if the results directory belongs to another study."""
        directory, cohort, config_path = self.study.directory, self.study.cohort, self.study.config_path
        if not (cohort and config_path and (study := self._get_owner())):
            return
        stored_fields = read_json(self._owner_path)
        owner = Owner(**stored_fields) if stored_fields else self._legacy.owner
        owner_config = read_local_state(directory).config_path or self._legacy.config_path
        if owner is None:
            sample_names = read_sample_names(directory)
            is_same_study = not sample_names or not sample_names.isdisjoint(cohort.event_sources)
        else:
            # Logs claim no directory; nor do simulated data, which are outside it and may be this study's input.
            paths = (path for entry in self._entries.values() for path in entry.files)
            has_outputs = any(not path.startswith(("logs/", "../")) for path in paths)
            is_same_study = not has_outputs or owner.is_continued_by(
                study,
                has_local_results=directory.resolve().is_relative_to(Path.cwd()),
                still_exists=not owner_config or Path(owner_config).exists(),
            )
        if not is_same_study:
            owner_text = f" ({os.path.relpath(owner_config)})" if owner_config else ""
            raise HalxError(
                f"{directory} holds the results of another study{owner_text}. Give {config_path.name} "
                "a `name` of its own, or move that directory away."
            )

    def _validate_curation(self, name: str, training_job: Job) -> None:
        """Raise if `training_job`, called `name`, has other inputs or settings than made the curated model."""
        cohort, model_path = self.study.cohort, self.manifest.model_path
        if (
            not cohort
            or cohort.get_config_path("model")
            or not (curation_path := cohort.get_config_path("curation"))
        ):
            return
        has_changed = self._entries.get(name, ManifestEntry()).request_key != training_job.request_key
        curated_id = read_curation(curation_path)[0]
        if (
            has_changed
            and read_model_id(model_path) == curated_id
            and (archived := archive_model(model_path))
        ):
            path_text = os.path.relpath(archived, (self.study.config_path or Path("config")).parent)
            if " #" in path_text or ": " in path_text:
                path_text = json.dumps(path_text, ensure_ascii=False)  # quoted, as YAML needs
            raise HalxError(
                f"{curation_path.name} names the clusters of model {curated_id}, and the samples or settings have "
                "changed, so this run would train another. To keep the model and map the samples onto it, add "
                f"this line to the config:\nmodel: {path_text}\n"
                "To train again, remove `curation`, and then name the new clusters."
            )
