import os
import runpy
from pathlib import Path

import pytest

from halx.locations import WORKFLOW_ROOT
from tests.synthetic_run import SyntheticRun


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets and reference outputs."""
    if "HALX_DATA" not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("HALX_DATA does not name the public data sets")
    return Path(os.environ["HALX_DATA"]).resolve()


@pytest.fixture(scope="session")
def script():
    """Return a loader of the function `function_name` in the rule script `name`; by default, that of the same name."""

    def load_function(name, function_name=None):
        """Return `function_name` (default: `name`) from the workflow script `name`."""
        return runpy.run_path(WORKFLOW_ROOT / "workflow" / "scripts" / f"{name}.py")[function_name or name]

    return load_function


@pytest.fixture
def make_synthetic_run(tmp_path):
    """Return a function that builds a `SyntheticRun` in `tmp_path`, from its keyword arguments."""
    return lambda **options: SyntheticRun(tmp_path, **options)
