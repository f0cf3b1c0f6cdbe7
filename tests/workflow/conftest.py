import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from halx.cohort.config import resolve_config
from halx.cohort.simulation import write_study
from halx.io.tables import read_result


@dataclass
class Project:
    """A user's project: FCS files, sample sheet and panel in `directory`/data, and the base `config`."""

    directory: Path
    config: dict

    def run_halx(self, *arguments, check=True):
        """Run halx with `arguments`. `check` is True to expect success, False failure, and None either."""
        process = subprocess.run(
            [sys.executable, "-m", "halx", *map(str, arguments)],
            cwd=self.directory,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in process.stderr
        assert check in (None, process.returncode == 0), process.stderr
        return process

    def write_config(self, **overrides):
        """Write the config with `overrides` to my.yaml. An override of None removes its key."""
        config = {key: value for key, value in (self.config | overrides).items() if value is not None}
        (self.directory / "my.yaml").write_text(yaml.safe_dump(config))

    def run(self, *options, check=True, **overrides):
        """Execute `halx run` with the command-line `options` and the config `overrides`."""
        self.write_config(**overrides)
        return self.run_halx("run", "my.yaml", *options, check=check)

    def list_planned_rules(self, *options, **overrides):
        """Return the names of the rules that a dry run with `options` and `overrides` schedules."""
        output = self.run(*options, "-n", **overrides).stdout
        return set(re.findall(r"^\s*(?:local)?rule (\w+):", output, re.M))

    def get_results_directory(self, name="study"):
        """Return the output directory of the run called `name`."""
        return self.directory / "results" / name

    def read_table(self, table, name="study"):
        """Read tables/`table`.tsv of the run called `name`."""
        return read_result(self.get_results_directory(name) / "tables" / f"{table}.tsv")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project with a simulated cohort of four cases and five controls, which has not been run."""
    directory = tmp_path_factory.mktemp("a cohort")
    simulation = {"cases": 4, "controls": 5, "cells": 16_000, "tissues": ["PBMC"]}
    (directory / "data").mkdir()
    write_study(
        directory / "data", resolve_config({"name": "x", "simulation": simulation})["simulation"], seed=1
    )
    panel_path = directory / "data" / "panel.tsv"
    panel_path.write_text(re.sub(r"(?m)^(CD57\t\w+\t)type", r"\1state", panel_path.read_text()))
    config = {
        "name": "study",
        "samples": "data/samples.tsv",
        "panel": "data/panel.tsv",
        "pregates": ["beads", "dead", "singlets"],
    }
    return Project(directory, config)
