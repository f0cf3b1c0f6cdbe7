"""What a run does with files that are not its own, with models that it replaces, and with jobs that outlive it."""

import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
import yaml

from halx.io.tables import read_result
from tests.workflow.project_editor import MISTYPED_OPTIONS, ProjectEditor, read_results, read_tree, wait_until

# Makes `train` hang in C, with the GIL held, as a long kernel does.
HANGING_SITE = """
import ctypes, logging, os, pathlib
class Hang(logging.Handler):
    def emit(self, record):
        if "leaves" in record.getMessage():
            pathlib.Path("pid.partial").write_text(str(os.getpid()))
            os.rename("pid.partial", "pid")
            while pathlib.Path("pid").exists():
                ctypes.PyDLL(None).sleep(int(os.environ["HANG_SECONDS"]))
logging.getLogger("halx").addHandler(Hang())
"""


@pytest.fixture(scope="module")
def first_project(project, tmp_path_factory):
    """The directory of a project that has been run once."""
    editor = ProjectEditor(project, tmp_path_factory.mktemp("first"), 0)
    editor.run()
    return editor.directory


@pytest.fixture
def editor(project, first_project, tmp_path):
    """A project editor in `tmp_path`, with a copy of the results of `first_project`."""
    editor = ProjectEditor(project, tmp_path, 0)
    shutil.copytree(first_project / "results", editor.results.parent)
    return editor


def test_a_curated_model_stops_the_run_before_anything_is_replaced(editor):
    editor.curate_clusters()
    editor.run("counts")
    before = read_results(editor.project)
    editor.add_sample()
    line = editor.run(check=False).stderr.splitlines()[1]
    assert read_results(editor.project) == before
    editor.project.config |= yaml.safe_load(line)
    editor.run("counts")
    assert len(editor.models) == 1
    assert editor.project.read_table("counts").query("name.str.startswith('Name')")["sample"].nunique() == 9


def test_a_named_model_replaces_the_trained_one_which_is_archived(editor):
    first_counts = editor.project.read_table("counts")
    shutil.copyfile(editor.results / "model.npz", editor.directory / "saved.npz")
    editor.run("counts", seed=1)
    editor.run("counts", seed=1, model="saved.npz")
    assert (editor.results / "model.npz").read_bytes() == (editor.directory / "saved.npz").read_bytes()
    assert {path.read_bytes() for path in editor.results.glob("models/*.npz")} == editor.models
    editor.run("counts", seed=1, model="results/study/model.npz")
    assert editor.project.read_table("counts").equals(first_counts)


def test_an_archived_model_predicts_as_it_did_with_its_types_names_and_predictors(editor):
    for _ in range(12):
        editor.add_sample()
    (editor.directory / "types.txt").write_text("T: CD3+\nB: CD19+\n")
    editor.project.config["cell_types"] = "types.txt"
    editor.project.config["comparison"]["predict"] = True
    editor.run("results/study/predictors.json")
    editor.project.run_halx("predict", "results/study/model.npz", "1.fcs", "-o", "before")
    model_id = read_result(editor.directory / "before/clusters.tsv").model[0]
    editor.run("results/study/work/downsample.npz", seed=1)
    editor.project.run_halx("predict", f"results/study/models/{model_id}.npz", "1.fcs", "-o", "after")
    expected = read_tree(editor.directory / "before")
    assert {Path("population_counts.tsv"), Path("subject_scores.tsv")} <= expected.keys()
    assert read_tree(editor.directory / "after") == expected


def test_exports_that_have_become_inputs_are_neither_replaced_nor_deleted(editor):
    editor.sheet["file"] = "results/study/export/fcs/" + editor.sheet["sample"] + ".fcs"
    assert "is an input" in editor.run("counts", check=False).stderr
    editor.run("counts", export=None)
    editor.run("counts", export=None, depths=None)
    assert all((editor.directory / file).is_file() for file in editor.sheet.file)


def test_edited_outputs_are_kept_and_made_again_even_in_a_linked_directory(editor):
    expected = read_results(editor.project)
    editor.link_directory("export")
    editor.edit_file(editor.results / "export/fcs/s1.fcs")
    editor.edit_file(editor.results / "tables/counts.tsv")
    assert "moved to results/study/kept/" in editor.run().stderr
    assert read_tree(editor.results / "kept").keys() == {Path("export/fcs/s1.fcs"), Path("tables/counts.tsv")}
    assert read_results(editor.project) == expected
    assert (editor.results / "export").is_symlink()
    editor.assert_nothing_lost()


@pytest.mark.parametrize("options", MISTYPED_OPTIONS[:2], ids=" ".join)
def test_a_mistyped_command_changes_nothing(editor, options):
    before = read_tree(editor.results)
    editor.run(*options, "--config", "seed=1", check=False)
    assert read_tree(editor.results) == before


@pytest.mark.parametrize(
    "options", [["--forcerun", "export_fcs", "collect"], ["--delete-all-output"]], ids=" ".join
)
def test_snakemake_deletes_no_unlisted_file(editor, options):
    files = editor.plant_files()
    editor.run(*options)
    assert {path: path.read_bytes() for path in files} == files


def test_another_study_of_the_same_name_is_refused(editor):
    editor.run("counts")
    before = read_results(editor.project)
    shutil.copytree(editor.directory, editor.root / "other", ignore=shutil.ignore_patterns("results"))
    error = editor.project.run_halx("run", "../other/my.yaml", check=False).stderr
    assert "another study (my.yaml)" in error
    assert read_results(editor.project) == before


def test_linked_results_follow_a_moved_project_and_refuse_a_second_one(editor):
    link = editor.directory / "results"
    link.symlink_to(link.rename(editor.root / "scratch"))
    editor.run("counts")
    editor.move_project()
    editor.run("counts")
    before = read_tree(editor.results)
    second = replace(
        editor.project, directory=shutil.copytree(editor.directory, editor.root / "second", symlinks=True)
    )
    assert "another study" in second.run(seed=1, check=False).stderr
    assert read_tree(editor.results) == before


def test_results_without_a_manifest_lose_nothing_and_keep_their_curation(editor):
    editor.curate_clusters()
    shutil.rmtree(editor.results / ".halx")
    editor.user_contents.update(read_tree(editor.results).values())
    editor.user_contents.discard((editor.results / "work/.state").read_bytes())
    model = (editor.results / "model.npz").read_bytes()
    editor.add_sample()
    assert "used as `model`" in editor.run("counts").stderr
    assert "Nothing to be done" in editor.run("counts").stderr
    assert editor.project.read_table("counts").query("name.str.startswith('Name')")["sample"].nunique() == 9
    assert (editor.results / "model.npz").read_bytes() == model
    assert not (editor.results / "report.html").exists()
    editor.assert_nothing_lost()


def test_receipts_of_the_first_record_format_are_migrated(editor):
    """That format has a receipt for each job, with the same digests, but only the size of an FCS file."""
    record = editor.results / "work/made"
    record.mkdir()
    for path in (editor.results / ".halx/manifest").glob("*"):
        files = json.loads(path.read_text())["files"]
        sizes = {name: str((editor.results / name).stat().st_size) for name in files if name.endswith(".fcs")}
        if not path.name.startswith("log"):
            receipt = record / f"{path.name.replace('%2F', '/')}.json"
            receipt.parent.mkdir(exist_ok=True)
            receipt.write_text(json.dumps({"asked": "0", "key": "0", "files": files | sizes}))
    paths = {"config": "my.yaml", "sheet": "samples.tsv"}
    identity = {key: [f"/moved/{name}", name] for key, name in paths.items()}
    (record / "plan").write_text(json.dumps({"identity": identity, "data": [], "inputs": []}))
    shutil.rmtree(editor.results / ".halx")
    editor.edit_file(editor.results / "export/fcs/s1.fcs")
    editor.run("counts")
    assert {path.suffix for path in read_tree(editor.results / "kept")} == {".fcs"}
    assert not record.exists()
    assert not (editor.results / "report.html").exists()
    editor.assert_nothing_lost()


def start_hanging_run(editor, monkeypatch, hang_seconds, *options):
    """Return the main process, and that of `train` once it hangs."""
    (editor.root / "sitecustomize.py").write_text(HANGING_SITE)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(editor.root), prepend=os.pathsep)
        patch.setenv("HANG_SECONDS", str(hang_seconds))
        process = editor.start_run("counts", "--config", "seed=1", *options)
    wait_until((editor.directory / "pid").exists)
    return process, psutil.Process(int((editor.directory / "pid").read_text()))


def has_exited(process):
    """Return whether `process` is a zombie or no longer exists."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, a job ends only when it releases the GIL")
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_a_long_job_ends_with_the_main_process(editor, monkeypatch, signal_number):
    process, job = start_hanging_run(editor, monkeypatch, 600)
    process.send_signal(signal_number)
    assert process.wait(60) != 0
    wait_until(lambda: has_exited(job), 60)


def test_a_job_that_outlives_its_run_writes_nothing_into_the_next(editor, monkeypatch):
    # With a deployment method, each job is a process of its own, as on a cluster. No rule has an environment module.
    process, job = start_hanging_run(editor, monkeypatch, 1, "--sdm", "env-modules")
    job.suspend()
    process.kill()
    process.wait()
    editor.run("counts", seed=2)
    expected = read_tree(editor.results)
    (editor.directory / "pid").unlink()
    job.resume()
    wait_until(lambda: has_exited(job), 60)
    assert read_tree(editor.results) == expected


def test_the_report_cites_the_versions_that_computed_its_tables(editor, monkeypatch):
    metadata = editor.root / "upgrade/scipy-99.0.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: scipy\nVersion: 99.0\n")
    installed_version = version("scipy")
    monkeypatch.setenv("PYTHONPATH", str(editor.root / "upgrade"), prepend=os.pathsep)
    report = editor.results / "report.html"
    report.unlink()
    editor.run()
    assert f"scipy&nbsp;{installed_version} ·" in report.read_text()
    editor.swap_groups()
    editor.run("results/study/report.html")
    assert f"scipy&nbsp;{installed_version} and 99.0 ·" in report.read_text()
