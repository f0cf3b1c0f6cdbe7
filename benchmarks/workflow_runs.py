"""Run the workflow in a project directory, and read its jobs' time and memory from the logs."""

import json
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.timing import time_command
from halx.locations import WORKFLOW_ROOT

HALX_COMMAND = [sys.executable, "-m", "halx"]
RUN_COMMAND = [*HALX_COMMAND, "run", "config.yaml"]
SNAKEMAKE_COMMAND = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
JOB_SUMMARY = re.compile(
    r"(?P<rule>\w+) finished in (?P<seconds>[\d.]+) s, with at most (?P<megabytes>\d+) MB"
)
RULES_BY_FEATURE = {
    "ingest": "fit_pregates ingest downsample zscore",
    "alignment": "align aligned_figure",
    "quality": "sample_quality pregate_tests flag_batches doubts",
    "fit": "embed train",
    "label": "predict collect cut_tree count count_events",
    "cell types": "fit_types apply_types name_clusters",
    "subclusters": "fit_subclusters apply_subclusters subclusters subcluster_figures",
    "sorting": "sorting_gates",
    "medians": "shard_medians medians population_medians",
    "gating": "grow_gates apply_gates phenotypes gate_tables",
    "tests": "profile_populations count_shared differential list_findings",
    "AUC": "cluster_auc",
    "prediction": "predict_subjects",
    "scores": "manual_gates score",
    "figures": "cluster_figures sample_figures comparison_figures gate_figures gate_agreement",
    "report": "atlas page_cells report_page",
    "FCS export": "export_fcs",
    "AnnData": "export_anndata",
}


class RuleUsage(NamedTuple):
    """A rule's time, summed over its jobs, and the peak memory of its largest job."""

    seconds: float
    peak_megabytes: int


@contextmanager
def open_work_directory() -> Iterator[Path]:
    """Yield the absolute directory in the first command-line argument, or else a temporary one."""
    with TemporaryDirectory() as temporary_directory:
        yield Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory).resolve()


def build_result_tables(directory: Path, name: str, config: Mapping[str, Any], *tables: str) -> Path:
    """Run `config` as cohort `name` in `directory` until `tables` exist, and return its results directory."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.yaml").write_text(json.dumps(config))
    targets = [f"results/{name}/tables/{table}.tsv" for table in tables]
    time_command([*SNAKEMAKE_COMMAND, *targets, "--cores", "1", "--configfile", f"{name}.yaml"], directory)
    return directory / "results" / name


def delete_outputs(directory: Path) -> None:
    """Delete what halx's commands wrote in the project `directory`."""
    for name in ("results", ".snakemake", "predictions", "drafts"):
        shutil.rmtree(directory / name, ignore_errors=True)


def time_clean_run(command: Sequence[str], directory: Path, **environment: str) -> float:
    """Delete the outputs in `directory`, then return the seconds that `command` takes there."""
    delete_outputs(directory)
    return time_command(command, directory, **environment)


def read_rule_usage(directory: Path) -> dict[str, RuleUsage]:
    """Return the usage of each rule that has a log under the project `directory`."""
    usage_by_rule: dict[str, RuleUsage] = {}
    for log_path in directory.glob("results/*/logs/**/*.log"):
        match = JOB_SUMMARY.search(log_path.read_text())
        if match:
            previous = usage_by_rule.get(match["rule"], RuleUsage(0, 0))
            usage_by_rule[match["rule"]] = RuleUsage(
                previous.seconds + float(match["seconds"]),
                max(previous.peak_megabytes, int(match["megabytes"])),
            )
    return usage_by_rule


def format_largest_job(directory: Path) -> str:
    """Return the peak memory and the rule of the largest job that ran in the project `directory`."""
    usage_by_rule = read_rule_usage(directory)
    rule = max(usage_by_rule, key=lambda name: usage_by_rule[name].peak_megabytes)
    return f"{usage_by_rule[rule].peak_megabytes} MB (`{rule}`)"


def format_feature_seconds(directory: Path) -> list[str]:
    """Return the job seconds of each entry of `RULES_BY_FEATURE` in the project `directory`."""
    usage_by_rule = read_rule_usage(directory)
    entries = []
    for rules in RULES_BY_FEATURE.values():
        seconds = sum(usage_by_rule[rule].seconds for rule in rules.split() if rule in usage_by_rule)
        entries.append(f"{seconds:.1f}")
    return entries


def compute_directory_size(directory: Path) -> int:
    """Return the total size of the files under `directory`, in bytes."""
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
