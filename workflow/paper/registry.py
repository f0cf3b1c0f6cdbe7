"""The papers' data sets: which of their files are available, and how those compare with the published data."""

import csv
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import yaml

from halx.cohort.config import load_config
from halx.cohort.panel import Marker
from halx.cohort.sample_sheet import Sample
from halx.errors import HalxError
from halx.locations import WORKFLOW_ROOT
from halx.pipeline.planning.cohort import Cohort
from halx.pipeline.planning.loading import load_cohort
from halx.preprocessing.preparation import Preparation
from workflow.paper.parameters import DataSummary

type Entry = Mapping[str, Any]

RESOURCES_DIRECTORY = WORKFLOW_ROOT / "resources"
PAPER_DIRECTORY = Path("results", "paper")
DOWNLOAD_DIRECTORY = PAPER_DIRECTORY / "downloads"
# The kinds of data set.
FULL = "full data"
SUBSET = "subset"
STAND_IN = "stand-in"
SIMULATED = "simulated"
NOT_RUN = "not run"
PROBE_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class DataSet:
    """A data set of the papers, with the `samples` that are available.

    `entry` is its entry in datasets.yaml, overlaid by its stand-in's where that is used. `kind` says how it
    compares with the published data, and `detail` explains the difference.
    """

    entry: Entry
    kind: str
    detail: str
    samples: Sequence[Sample] = ()
    config: Mapping[str, Any] = field(default_factory=dict)  # keys that its cohorts need
    user_cohort: Cohort | None = None  # the cohort that `paper.cohorts` names, if any

    @property
    def label(self) -> str:
        """The title, `kind` and `detail`, as printed under figures."""
        return f"{self.entry['title']}: {self.kind}" + (f" ({self.detail})" if self.detail else "")

    @property
    def summary(self) -> DataSummary:
        """The fields that the page prints."""
        brief = f"{self.entry['title']}, {self.kind}"
        return {"label": self.label, "brief": brief, "kind": self.kind, "credit": self.entry["credit"]}

    def mark_as_subset(self, detail: str) -> DataSet:
        """Return a copy with `detail` appended, whose kind is `SUBSET` if it was `FULL`."""
        kind = SUBSET if self.kind == FULL else self.kind
        return replace(self, kind=kind, detail="; ".join(filter(None, (self.detail, detail))))

    @property
    def preparation(self) -> Preparation:
        """The user's preprocessing, or else the entry's markers with an arcsinh if it has a cofactor."""
        if self.user_cohort:
            return self.user_cohort.preparation
        cofactor = self.entry.get("cofactor")
        transform = {"cofactor": float(cofactor)} if cofactor else {"transform": "none"}
        return Preparation(tuple(Marker(name, **transform) for name in self.entry["markers"]))  # type: ignore[arg-type]


def compute_git_blob_hash(path: Path) -> str:
    """Return the git blob hash of the file at `path`, which is the checksum in downloads.tsv."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % path.stat().st_size)).hexdigest()


@cache
def _read_resource_rows(file_name: str) -> list[dict[str, str]]:
    """Return the rows of the TSV file `file_name` in resources/."""
    with (RESOURCES_DIRECTORY / file_name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", restval=""))


def get_pinned_file(file_name: str, mirror: str | None) -> dict[str, str]:
    """Return the "url" and "checksum" of `file_name`. A `mirror` serves the same paths as the original host."""
    row = next(row for row in _read_resource_rows("downloads.tsv") if row["file"] == file_name)
    url = mirror.rstrip("/") + urlsplit(row["url"]).path if mirror else row["url"]
    return {"url": url, "checksum": row["git_blob"]}


def load_paper_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return config/paper.yaml, overlaid by the `paper` key of `config`."""
    default_paths = [WORKFLOW_ROOT / "config" / name for name in ("config.yaml", "paper.yaml")]
    return dict(load_config(default_paths, {"paper": config.get("paper", {})})["paper"])


def find_data_sets(settings: Mapping[str, Any]) -> dict[str, DataSet]:
    """Return every data set by name, from the user's config, from HALX_DATA or as a planned download.

    `settings` is the config's `paper` key. A set that is unavailable has the kind `NOT_RUN`.
    """
    variable = os.environ.get("HALX_DATA")
    data_directory = Path(variable).expanduser().absolute() if variable else None
    if data_directory and not data_directory.is_dir():
        raise HalxError(
            f"HALX_DATA is {data_directory}, which is not a directory. Unset it to download the data."
        )
    data_sets: dict[str, DataSet] = {}
    host_failures: dict[str, str] = {}
    for name, entry in yaml.safe_load((RESOURCES_DIRECTORY / "datasets.yaml").read_bytes()).items():
        if name in settings["skip"]:
            data_sets[name] = DataSet(entry, NOT_RUN, "it is listed in paper.skip")
        elif name in settings["cohorts"]:
            data_sets[name] = _load_user_data(entry, Path(settings["cohorts"][name]))
        elif name == "lupus":
            data_sets[name] = _plan_simulation(entry, settings["lupus"])
        elif data_directory or "get" in entry:
            data_sets[name] = _find_local_data(name, entry, data_directory, settings.get("max_samples"))
        else:
            data_sets[name] = _plan_download(name, entry, settings, host_failures)
        if "column" in entry and "max_cells" in settings and data_sets[name].samples:
            data_sets[name] = data_sets[name].mark_as_subset(f"at most {settings['max_cells']:,} cells")
    return data_sets


def _list_samples(name: str, directory: Path) -> list[Sample]:
    """Return the samples of the data set `name`, with their files under `directory`."""
    return [
        Sample(
            row["sample"],
            directory / row["file"],
            directory / row["labels"] if row["labels"] else None,
            {key: row[key] for key in ("subject", "centre", "replicate", "group", "batch") if row[key]},
        )
        for row in _read_resource_rows("samples.tsv")
        if row["data"] == name
    ]


def _list_files(*samples: Sample) -> list[Path]:
    """Return the paths of the event and label files of `samples`."""
    return [path for sample in samples for path in (sample.file, sample.labels) if path]


def _select_evenly(samples: list[Sample], max_count: int | None) -> list[Sample]:
    """Return at most `max_count` evenly spaced `samples`, so that every centre or group is represented."""
    count = min(max_count or len(samples), len(samples))
    selected = [samples[index * len(samples) // count] for index in range(count)]
    return sorted(selected, key=lambda sample: sample.name)


def _build_data_set(entry: Entry, samples: Sequence[Sample]) -> DataSet:
    """Return the data set of `samples`, which is a subset if they are fewer than `entry` lists."""
    config = {key: entry[key] for key in ("comparison",) if key in entry}
    if len(samples) < entry["samples"]:
        return DataSet(entry, SUBSET, f"{len(samples)} of {entry['samples']} samples", samples, config)
    return DataSet(entry, FULL, "", samples, config)


def _find_local_data(name: str, entry: Entry, directory: Path | None, max_samples: int | None) -> DataSet:
    """Find the data set `name` in `directory`: its registered files, else its `local` glob, else its stand-in."""
    registered_samples = _list_samples(name, directory) if directory else []
    complete_samples = [
        sample for sample in registered_samples if all(map(Path.is_file, _list_files(sample)))
    ]
    if samples := _select_evenly(complete_samples, max_samples):
        assert directory
        for path in _list_files(*samples):
            file_name = path.relative_to(directory).as_posix()
            if compute_git_blob_hash(path) != get_pinned_file(file_name, None)["checksum"]:
                detail = f"{file_name} in HALX_DATA is not the published file: its checksum differs"
                return replace(_build_data_set(entry, samples), kind=STAND_IN, detail=detail)
        return _build_data_set(entry, samples)
    if directory and "local" in entry and (paths := sorted(directory.glob(entry["local"]))):
        return _build_data_set(
            entry, _select_evenly([Sample(path.stem, path) for path in paths], max_samples)
        )
    if (
        directory
        and "stand_in" in entry
        and (stand_in_path := directory / entry["stand_in"]["file"]).is_file()
    ):
        return DataSet(
            {**entry, **entry["stand_in"]},
            STAND_IN,
            entry["stand_in"]["detail"],
            [Sample(name, stand_in_path)],
        )
    if "get" in entry:
        return DataSet(
            entry, NOT_RUN, f"{entry['get']} If you hold it, name its config in paper.cohorts.{name}"
        )
    return DataSet(
        entry, NOT_RUN, "HALX_DATA lacks it. Run with a network and without HALX_DATA to download it"
    )


def _plan_download(
    name: str, entry: Entry, settings: Mapping[str, Any], host_failures: dict[str, str]
) -> DataSet:
    """Return the data set `name` with the samples that are downloaded or can be.

    A HEAD request for one missing file tests the server, so that being offline changes the plan and fails no
    job.
    """
    samples = _select_evenly(_list_samples(name, DOWNLOAD_DIRECTORY), settings.get("max_samples"))
    if missing_paths := [path for path in _list_files(*samples) if not path.is_file()]:
        url = get_pinned_file(
            missing_paths[0].relative_to(DOWNLOAD_DIRECTORY).as_posix(), settings.get("mirror")
        )["url"]
        if failure := _probe_url(url, host_failures):
            samples = [sample for sample in samples if not set(_list_files(sample)) & set(missing_paths)]
            if not samples:
                remedy = "Run again with a network, or set HALX_DATA to a directory that has it"
                return DataSet(entry, NOT_RUN, f"{failure}. {remedy}")
    return _build_data_set(entry, samples)


def _probe_url(url: str, host_failures: dict[str, str]) -> str:
    """Return why `url` cannot be fetched, or "". `host_failures` caches unreachable hosts, so each times out once."""
    host = urlsplit(url).netloc
    if host not in host_failures:
        try:
            urlopen(Request(url, method="HEAD"), timeout=PROBE_TIMEOUT_SECONDS).close()
        except (OSError, HTTPException) as error:
            if status_code := getattr(error, "code", None):
                return f"{url} answers with status {status_code}"
            host_failures[host] = f"{host} cannot be reached"
    return host_failures.get(host, "")


def _load_user_data(entry: Entry, config_path: Path) -> DataSet:
    """Return the user's cohort at `config_path` as the data set of `entry`."""
    cohort = load_cohort(load_config([config_path]))
    if "simulation" in cohort.config:
        raise HalxError(
            f"{config_path.name}: paper.cohorts is for real data. Size the simulation in paper.lupus."
        )
    needs_comparison = entry["title"] == "Lupus"
    if not ("comparison" in cohort.config if needs_comparison else cohort.labelled_samples):
        requirement = "`comparison`" if needs_comparison else "manual labels"
        raise HalxError(
            f"{config_path.name} has no {requirement}, which the paper's analysis of {entry['title']} needs."
        )
    data_set = _build_data_set(entry, cohort.samples)
    retained_keys = ("comparison", "alignment", "pregates")
    return replace(
        data_set,
        kind=SIMULATED if cohort.is_simulated else data_set.kind,
        detail=", ".join(filter(None, (data_set.detail, f"from {config_path.name}"))),
        config={key: value for key, value in cohort.config.items() if key in retained_keys},
        user_cohort=cohort,
    )


def _plan_simulation(entry: Entry, simulation: Mapping[str, int]) -> DataSet:
    """Return the simulated lupus study with the numbers of cases, controls and cells in `simulation`."""
    config = {
        "simulation": simulation,
        "pregates": ["beads", "dead", "singlets", "cd45"],
        "comparison": {"case": "lupus", "control": "healthy", "within": "tissue"},
    }
    detail = (
        f"{simulation['cases']} + {simulation['controls']} donors and {simulation['cells']:,} events; "
        "the paper has 49 + 26 and 25,900,000"
    )
    return DataSet({**entry, "credit": "halx's simulation"}, SIMULATED, detail, config=config)
