"""The directories of the package and of its Snakemake workflow."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel bundles the Snakefile and its directories inside the package; in a checkout they are beside it.
_BUNDLED_WORKFLOW = PACKAGE_DIRECTORY / "_workflow"
WORKFLOW_ROOT = _BUNDLED_WORKFLOW if _BUNDLED_WORKFLOW.is_dir() else PACKAGE_DIRECTORY.parent
