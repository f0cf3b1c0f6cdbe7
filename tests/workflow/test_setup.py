"""The environments, the manual's list of keys and the host's imports stay in step with the code."""

import re
import subprocess
import sys
import tomllib

import yaml
from packaging.requirements import Requirement

from halx.cohort.config import load_config_schema
from halx.locations import WORKFLOW_ROOT as ROOT


def test_the_pins_meet_the_declared_dependencies_and_conda_has_the_same():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned_lines = (ROOT / "envs/requirements.txt").read_text().splitlines()
    conda_lines = yaml.safe_load((ROOT / "envs/halx.yaml").read_text())["dependencies"][-1]["pip"]

    def parse_applicable_requirements(lines):
        """Parse `lines`, and return the requirements whose markers match this platform."""
        return [
            requirement
            for requirement in map(Requirement, lines)
            if not requirement.marker or requirement.marker.evaluate()
        ]

    assert set(parse_applicable_requirements(conda_lines)) <= set(parse_applicable_requirements(pinned_lines))
    versions = {
        pin.name: str(pin.specifier).removeprefix("==") for pin in parse_applicable_requirements(conda_lines)
    }
    extras = project["optional-dependencies"]
    for requirement in parse_applicable_requirements(
        project["dependencies"] + extras["anndata"] + extras["paper"]
    ):
        assert versions[requirement.name] in requirement.specifier


def test_the_manual_explains_every_key():
    def iter_leaf_keys(schema, prefix=""):
        """Yield the dotted name, after `prefix`, of each leaf property of `schema`."""
        for key, entry in schema.get("items", schema).get("properties", {}).items():
            yield from list(iter_leaf_keys(entry, f"{prefix}{key}.")) or [prefix + key]

    manual = (ROOT / "config/README.md").read_text()
    assert [
        key
        for key in iter_leaf_keys(load_config_schema())
        if f"`{key}`" not in manual and not key.startswith("paper.")
    ] == []


def test_a_host_without_numpy_can_plan_a_users_cohort(project):
    (project.directory / "my.yaml").write_text(yaml.safe_dump(project.config))
    # Snakemake starts first: the SLURM plugin installed here needs NumPy, but such a host has no plugin.
    program = (
        "import sys; from snakemake.cli import main;"
        "sys.modules.update({name: None for name in sys.modules if name.startswith(('numpy', 'pandas'))}); main()"
    )
    command = [sys.executable, "-c", program, "-n", "-s", ROOT / "Snakefile", "--configfile", "my.yaml"]
    process = subprocess.run(command, cwd=project.directory, capture_output=True, text=True)
    assert "rule train" in process.stdout, process.stderr


def test_the_slurm_profile_groups_rules_that_exist():
    rules = re.findall(
        r"^ *rule (\w+):", "".join(path.read_text() for path in ROOT.glob("workflow/rules/**/*.smk")), re.M
    )
    assert set(yaml.safe_load((ROOT / "workflow/profiles/slurm/config.yaml").read_text())["groups"]) <= set(
        rules
    )


def test_kernels_run_where_no_directory_is_writable():
    # Permissions do not bind root, so Numba's own check of a directory is what fails here.
    program = """
from numba.core import caching
def deny_access(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = deny_access
import numpy as np
from halx import Cytometree, HalX
from halx.cytometree.tree import GatingTree
print(GatingTree(*map(np.array, ([0, -1, -1], [2, 0, 0], [0.5] * 3, *[[]] * 5))).predict_leaves(np.eye(2)).tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 0]\n"
