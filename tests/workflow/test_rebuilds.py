"""Which rules rerun after a change, and the state after an input error or a killed run."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from halx.locations import WORKFLOW_ROOT

CLUSTERING_RULES = {"ingest", "downsample", "zscore", "embed", "train", "predict"}
ignore_caches = shutil.ignore_patterns("__pycache__")


@pytest.fixture(scope="module")
def study(project):
    """Return the project after a complete run with a comparison."""
    project.config["comparison"] = {"case": "lupus", "control": "healthy"}
    project.run()
    return project


@contextmanager
def edit_temporarily(path, old_bytes, new_bytes):
    """Replace the first `old_bytes` in `path` by `new_bytes`, and restore its contents and times on exit."""
    status = path.stat()
    content = path.read_bytes()
    assert old_bytes in content
    path.write_bytes(content.replace(old_bytes, new_bytes, 1))
    try:
        yield path
    finally:
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_second_run_does_nothing(study):
    assert "Nothing to be done" in study.run().stderr


def test_a_changed_depth_reads_no_file_for_counts(study):
    assert study.list_planned_rules("counts", depths={"clusters": [4]}) == {"cut_tree", "count", "counts"}


def test_a_changed_setting_reruns_its_stage_and_what_follows(study):
    assert study.list_planned_rules(linkage={"neighbours": 3}) & CLUSTERING_RULES == {"train", "predict"}


def test_a_changed_group_reruns_statistics_and_no_clustering(study):
    with edit_temporarily(study.directory / "data/samples.tsv", b"\thealthy\t", b"\tlupus\t"):
        rules = study.list_planned_rules()
    assert "differential" in rules
    assert not rules & CLUSTERING_RULES


@pytest.mark.parametrize(("role", "retrains"), [(b"state", False), (b"type", True)])
def test_a_changed_panel_row_retrains_only_for_a_type_marker(study, role, retrains):
    with edit_temporarily(study.directory / "data/panel.tsv", role + b"\tarcsinh\t", role + b"\tlogicle\t"):
        rules = study.list_planned_rules()
    assert "medians" in rules
    assert rules & CLUSTERING_RULES == (CLUSTERING_RULES if retrains else set())


def test_a_file_counts_by_its_contents_and_not_by_its_time(study):
    with edit_temporarily(study.directory / "data/HD001_PBMC.fcs", b"FCS3", b"FCS3") as path:
        os.utime(path, (2e9, 2e9))
        assert not study.list_planned_rules()
    original_status = path.stat()
    with edit_temporarily(path, b"FCS3.1", b"FCS3.0"):
        os.utime(path, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
        assert study.list_planned_rules() >= CLUSTERING_RULES


def test_a_moved_or_copied_project_has_nothing_to_do(study, tmp_path):
    study.run("-n")
    shutil.copytree(study.directory, tmp_path / "copy", copy_function=shutil.copyfile)
    assert "Nothing to be done" in replace(study, directory=tmp_path / "copy").run().stderr
    (tmp_path / "copy").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "moved/.snakemake")
    assert "Nothing to be done" in replace(study, directory=tmp_path / "moved").run().stderr


def test_an_upgrade_reruns_only_the_rules_whose_code_has_changed(study, tmp_path, monkeypatch):
    for name in ("halx", "workflow", "config", "envs", "resources"):
        shutil.copytree(
            WORKFLOW_ROOT / name, tmp_path / name, copy_function=shutil.copyfile, ignore=ignore_caches
        )
    shutil.copyfile(WORKFLOW_ROOT / "Snakefile", tmp_path / "Snakefile")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    module = tmp_path / "halx/hal/density_clustering.py"
    module.write_text(
        "# from halx.report import style\n" + module.read_text().replace('"""', '"""Reworded. ', 1)
    )
    with edit_temporarily(tmp_path / "halx/__init__.py", b'__version__ = "', b'__version__ = "9'):
        assert not study.list_planned_rules()
    module.write_text(module.read_text() + "EDITED = True\n")
    assert study.list_planned_rules() & CLUSTERING_RULES == {"train", "predict"}


def test_the_sheets_and_the_panels_errors_come_in_one_message(study):
    with (
        edit_temporarily(study.directory / "data/samples.tsv", b"HD002_PBMC.fcs", b"HD02_PBMC.fcs"),
        edit_temporarily(study.directory / "data/panel.tsv", b"\ttype\t", b"\ttpye\t"),
    ):
        sheet, panel = study.run(check=False).stderr.splitlines()
    assert '"HD002_PBMC.fcs"' in sheet
    assert "tpye" in panel


def test_a_jobs_error_is_a_plain_line(study):
    error = study.run("counts", depths={"clusters": [5000]}, check=False).stderr
    assert error.startswith("5000 clusters were requested")
    assert len(error.splitlines()) == 1


def test_a_killed_run_resumes_to_the_same_counts(study):
    study.run("counts")
    study.run("-n", name="killed")
    command = [sys.executable, "-m", "halx", "run", "my.yaml", "counts"]
    with subprocess.Popen(command, cwd=study.directory, start_new_session=True) as process:
        while (
            process.poll() is None and not (study.get_results_directory("killed") / "logs/train.log").exists()
        ):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (study.get_results_directory("killed") / "tables/counts.tsv").exists()
    study.run("counts", name="killed")
    assert study.read_table("counts", "killed").equals(study.read_table("counts"))


def test_a_removed_sample_and_a_removed_comparison_leave_no_trace(study):
    sheet = study.directory / "data/samples.tsv"
    sheet.write_text("".join(row for row in sheet.read_text().splitlines(True) if "SLE004" not in row))
    study.run(comparison=None)
    files = [path for path in study.get_results_directory().rglob("*") if path.is_file()]
    assert not [path for path in files if "SLE004" in path.name or b"SLE004" in path.read_bytes()]
    assert not [path for path in files if path.stem in ("auc", "state", "findings", "volcano")]
