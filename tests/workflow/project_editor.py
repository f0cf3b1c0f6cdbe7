"""A small project, and the edits, mistakes and interruptions that a user makes to it."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import yaml

from tests.fcs_files import write_fcs

MARKERS = ["CD3", "CD4", "CD19", "CD14"]
NON_RESULT_DIRECTORIES = {"work", "logs", "models", "kept", ".halx"}
# Names that halx writes, or that an earlier release did, or that only look like either.
FOREIGN_PATHS = [
    *(
        "report.html",
        "model.npz",
        "tables/counts.tsv",
        "tables/scores.tsv",
        "figures/heatmap/heatmap_mine.png",
    ),
    *("labels/halx/mine.npz", "export/fcs/s1.fcs", "export/fcs/mine.wsp", "export/cells.h5ad"),
    *("logs/train.log", "logs/mine.log", "work/mine.json", "work/halx/shard0/notes.txt"),
]
MISTYPED_OPTIONS = [["cuonts"], ["--until", "embedd"], ["--forcerun", "trian"], ["results/study/reprot.html"]]


def write_sample(path, seed):
    """Files have one size and one timestamp, so that only their contents tell them apart."""
    rng = np.random.default_rng(seed)
    populations = rng.choice(4, 500, p=rng.dirichlet([9] * 4))
    write_fcs(path, 5 * np.sinh(4 * np.eye(4)[populations] + rng.gamma(2, 0.15, (500, 4))), MARKERS)
    os.utime(path, (1e9, 1e9))


def read_tree(directory):
    """Return every file's contents by relative path, following symbolic links."""
    paths = directory.rglob("*", recurse_symlinks=True)
    return {path.relative_to(directory): path.read_bytes() for path in paths if path.is_file()}


def read_results(project):
    """Return the contents of the result files of `project` by path, without hidden files."""
    return {
        path: content
        for path, content in read_tree(project.get_results_directory()).items()
        if path.parts[0] not in NON_RESULT_DIRECTORIES and not path.name.startswith(".")
    }


def wait_until(condition, timeout_seconds=300):
    """Poll `condition` until it is true, and fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class ProjectEditor:
    """`user_contents` has every planted or edited file's bytes, and `models` those of every model trained."""

    def __init__(self, project, root, seed):
        self.rng, self.root, self.counter = random.Random(seed), root, 0
        config = {
            "name": "study",
            "samples": "samples.tsv",
            "panel": "panel.tsv",
            "comparison": {"case": "a", "control": "b"},
            "depths": {"clusters": [3]},
            "export": ["fcs"],
            "gating": {"enabled": False},
        }
        self.project = replace(project, directory=root / "first", config=config)
        self.directory.mkdir()
        self.sheet = pd.DataFrame(columns=["sample", "file", "group"])
        self.panel = pd.DataFrame({"marker": MARKERS, "role": "type", "cofactor": 5})
        self.user_contents, self.models = set(), set()
        for _ in range(8):
            self.add_sample()

    @property
    def directory(self):
        """The project directory."""
        return self.project.directory

    @property
    def results(self):
        """The results directory."""
        return self.project.get_results_directory()

    def get_next_number(self):
        """Increment the counter and return its value."""
        self.counter += 1
        return self.counter

    def write_tables(self):
        """Write the sample sheet and the panel to the project directory."""
        self.sheet.to_csv(self.directory / "samples.tsv", sep="\t", index=False)
        self.panel.to_csv(self.directory / "panel.tsv", sep="\t", index=False)

    def run(self, *options, **changes):
        """Run the project with `options` and `changes`, record its model, and return the process."""
        self.write_tables()
        process = self.project.run(*options, **changes)
        if (model := self.results / "model.npz").exists():
            self.models.add(model.read_bytes())
        return process

    def start_run(self, *options):
        """Start `halx run` with `options` in the background, and return the process."""
        self.write_tables()
        self.project.write_config()
        command = [sys.executable, "-m", "halx", "run", "my.yaml", *options]
        return subprocess.Popen(
            command, cwd=self.directory, start_new_session=True, stderr=subprocess.DEVNULL
        )

    def add_sample(self):
        """Write a new FCS file and add it to the sample sheet."""
        number = self.get_next_number()
        write_sample(self.directory / f"{number}.fcs", number)
        self.sheet.loc[number] = [f"s{number}", f"{number}.fcs", "ab"[number % 2]]

    def drop_sample(self):
        """Remove the first sample of the larger group, if that group has more than three."""
        larger_group = self.sheet[self.sheet.group == self.sheet.group.mode()[0]]
        self.sheet = self.sheet.drop(larger_group.index[: int(len(larger_group) > 3)])

    def rename_sample(self):
        """Rename a random sample."""
        self.sheet.loc[self.rng.choice(list(self.sheet.index)), "sample"] = f"r{self.get_next_number()}"

    def swap_files(self):
        """Swap the FCS files of two random samples by renaming them."""
        first, second = (self.directory / name for name in self.rng.sample(list(self.sheet.file), 2))
        temporary = first.rename(self.directory / "temporary")
        second.rename(first)
        temporary.rename(second)

    def rewrite_file(self):
        """Overwrite a random sample's FCS file with new events."""
        write_sample(self.directory / self.rng.choice(list(self.sheet.file)), self.get_next_number())

    def change_cofactor(self):
        """Increment a random marker's cofactor."""
        self.panel.loc[self.rng.randrange(4), "cofactor"] += 1

    def change_role(self):
        """Toggle the fourth marker's role between type and state."""
        self.panel.loc[3, "role"] = "state" if self.panel.role[3] == "type" else "type"

    def toggle_setting(self, key, first, second):
        """Set the config's `key` to `second` if it equals `first`, and otherwise to `first`."""
        self.project.config[key] = second if self.project.config.get(key) == first else first

    def swap_groups(self):
        """Toggle which group is the comparison's case and which its control."""
        self.toggle_setting("comparison", {"case": "b", "control": "a"}, {"case": "a", "control": "b"})

    def drop_comparison(self):
        """Disable the comparison, or restore it if it is disabled."""
        self.toggle_setting("comparison", None, {"case": "a", "control": "b"})

    def change_depth(self):
        """Toggle the requested cluster count between 2 and 3."""
        self.toggle_setting("depths", {"clusters": [2]}, {"clusters": [3]})

    def change_export(self):
        """Toggle the FCS export."""
        self.toggle_setting("export", None, ["fcs"])

    def change_gating(self):
        """Rewrite the phenotype file, and toggle between using it and disabling gating."""
        (self.directory / "phenotypes.txt").write_text(f"P{self.get_next_number()}: CD3+\n")
        self.toggle_setting("gating", {"phenotypes": "phenotypes.txt"}, {"enabled": False})

    def curate_clusters(self):
        """Configure a curation file that gives cluster 0 of the current model a new name."""
        model = self.project.read_table("clusters").model[0]
        table = f"cluster,name,model\n0,Name {self.get_next_number()},{model}\n"
        (self.directory / "names.csv").write_text(table)
        self.project.config["curation"] = "names.csv"

    def retrain_model(self):
        """Unset `curation` and `model` in the config."""
        self.project.config |= {"curation": None, "model": None}

    def plant_files(self):
        """Return the planted files' contents by path."""
        paths = [self.results / name for name in FOREIGN_PATHS if not (self.results / name).exists()]
        files = {path: f"foreign file {self.get_next_number()}".encode() for path in paths}
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self.user_contents.update(files.values())
        return files

    def edit_file(self, path):
        """Change one byte, and neither the size nor the modification time."""
        status, content = path.stat(), bytearray(path.read_bytes())
        self.user_contents.discard(bytes(content))
        content[-1] = (content[-1] + 1) % 256
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.user_contents.add(bytes(content))

    def edit_outputs(self):
        """Edit one random output file of each kind."""
        for pattern in ("export/fcs/*.fcs", "tables/*.tsv", "labels/*/*.npz", "logs/*.log", "work/*.npz"):
            if paths := sorted(self.results.glob(pattern)):
                self.edit_file(self.rng.choice(paths))

    def mistype_command(self):
        """Run with mistyped options, and assert that no result changes and only models are added."""
        before = read_tree(self.results)
        self.run(*self.rng.choice(MISTYPED_OPTIONS), "--config", "seed=1", check=False)
        after = read_tree(self.results)
        assert after.items() >= before.items()
        assert all(path.parts[0] == "models" for path in after.keys() - before.keys())

    def kill_run(self):
        """Kill a run, or only its main process, just after a random number of its jobs have begun."""
        start_time, job_count = time.time(), self.rng.randint(1, 6)

        def count_started_jobs():
            """Return the number of job logs modified after `start_time`."""
            with suppress(FileNotFoundError):
                return sum(path.stat().st_mtime > start_time for path in self.results.glob("logs/*.log"))
            return 0

        with self.start_run("--forcerun", "downsample") as process:
            wait_until(lambda: process.poll() is not None or count_started_jobs() >= job_count)
            if process.poll() is None:
                self.rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)

    def link_directory(self, name=None):
        """Move the results subdirectory `name` (default: a random one) and leave a symlink to it."""
        path = self.results / (name or self.rng.choice(["export", "export/fcs", "tables", "labels", "work"]))
        path.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            path.symlink_to(path.rename(self.root / f"linked {self.get_next_number()}"))

    def remove_work(self):
        """Delete the work directory or its symlink, and stop tracking the user files in it."""
        work = self.results / "work"
        self.user_contents -= set(read_tree(work).values())
        work.unlink() if work.is_symlink() else shutil.rmtree(work, ignore_errors=True)

    def copy_project(self):
        """Switch to a copy of the project, made without file metadata and at random without `.snakemake`."""
        ignore = shutil.ignore_patterns("runs", self.rng.choice([".snakemake", "nothing"]))
        destination = self.root / f"copy {self.get_next_number()}"
        shutil.copytree(self.directory, destination, copy_function=shutil.copyfile, ignore=ignore)
        self.project.directory = destination

    def move_project(self):
        """Rename the project directory."""
        self.project.directory = self.directory.rename(self.root / f"moved {self.get_next_number()}")

    def assert_nothing_lost(self):
        """Assert that the results directory still contains every user file and every recorded model."""
        contents = set(read_tree(self.results).values())
        assert [content[:60] for content in self.user_contents - contents] == []
        assert len(self.models - contents) == 0

    def run_and_compare(self, *targets):
        """Run, and compare the results with those of a first run in a new directory."""
        process = self.run(*targets, check=None)
        if (
            process.returncode
        ):  # a curated model would be replaced: the user adds the line that they are given
            lines = [line for line in process.stderr.splitlines() if line.startswith("model: ")]
            assert lines, process.stderr
            self.project.config |= yaml.safe_load(lines[0])
            process = self.run(*targets)
        clean = replace(self.project, directory=self.root / f"clean {self.get_next_number()}")
        shutil.copytree(
            self.directory, clean.directory, ignore=shutil.ignore_patterns("results", ".snakemake")
        )
        if model := self.project.config.get("model"):
            (clean.directory / model).parent.mkdir(parents=True)
            shutil.copyfile(self.directory / model, clean.directory / model)
        clean.run()
        actual, expected = read_results(self.project), read_results(clean)
        outputs = {path: content for path, content in actual.items() if content not in self.user_contents}
        assert [path for path in outputs if outputs[path] != expected.get(path)] == []
        assert targets or outputs.keys() == expected.keys()
        assert ("Report:" in process.stdout) == (self.results / "report.html").exists()
        self.assert_nothing_lost()
