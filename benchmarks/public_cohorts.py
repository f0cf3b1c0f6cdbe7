"""Configs of the public cohorts that have a comparison."""

from pathlib import Path
from typing import Any

from halx.cli.drafting.project import draft_project
from tests.support.datasets import get_dataset_directory

COMPARISONS = {
    "krieg": {"case": "melanoma", "control": "healthy"},
    "bcrxl": {"case": "BCRXL", "control": "Ref"},
}


def build_public_config(name: str) -> dict[str, Any]:
    """Return the config of the cohort `name`, a key of `COMPARISONS`."""
    directory = get_dataset_directory(name)
    return {
        "samples": str(directory / "samples.tsv"),
        "panel": str(directory / "panel.tsv"),
        "comparison": COMPARISONS[name],
    }


def draft_leukaemia_config(output_directory: Path) -> dict[str, Any]:
    """Return a config for `ball`, which has no panel: one is drafted under `output_directory`."""
    data_directory = get_dataset_directory("ball")
    draft_directory = output_directory.resolve() / "draft"
    if not draft_directory.exists():
        draft_project(data_directory, draft_directory)
    return {
        "samples": str(data_directory / "samples.tsv"),
        "panel": str(draft_directory / "panel.tsv"),
        "comparison": {"time": "days", "event": "relapsed"},
    }
