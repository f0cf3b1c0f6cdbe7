"""The time from FCS files to report, beside the first release in the same run; and that of a rerun after an edit.

python -m benchmarks.whole_runs [DIRECTORY]   # DIRECTORY keeps the simulated files, about 6 GB. Needs the git history
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.markdown_tables import print_table
from benchmarks.simulated_projects import PAPER_SIZE, STUDY_SHAPES, StudyShape, write_project
from benchmarks.timing import time_command
from benchmarks.workflow_runs import (
    RULES_BY_FEATURE,
    RUN_COMMAND,
    format_feature_seconds,
    format_largest_job,
    open_work_directory,
    time_clean_run,
)
from halx.io.tables import read_result
from halx.locations import WORKFLOW_ROOT
from tests.support.configs import DEFAULT_ANALYSIS
from workflow.paper.analyses.gaussian_mixture import simulate_gaussian_cells

FIRST_RELEASE = "c029113"
DEFAULT_STUDY = "the default study, 54 files"
PAPER_STUDY = "150 files, 25.9 million cells"
SHAPES = STUDY_SHAPES | {PAPER_STUDY: StudyShape(PAPER_SIZE, DEFAULT_ANALYSIS)}
REPEAT_COUNTS = {
    DEFAULT_STUDY: 3,
    "3 files of 300 events": 3,
    "1,000 files of 2,000 events": 1,
    PAPER_STUDY: 1,
}
# The first release runs this too, so it uses only names that both releases have.
FIT_PROGRAM = """
import numpy, timeit
from halx import HalX
cells = numpy.load("cells.npy")
print(sorted(timeit.repeat(lambda: HalX().fit(cells), number=1, repeat=6))[2])
"""


def extract_first_release(output_directory: Path) -> Path:
    """Extract the files of commit `FIRST_RELEASE` into `output_directory`, and return that directory."""
    output_directory.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=WORKFLOW_ROOT)
    subprocess.run(["tar", "-x", "-C", output_directory], input=archive, check=True)
    return output_directory


def compare_whole_runs(
    directory: Path, shape: StudyShape, release_directory: Path, repeat_count: int
) -> list[object]:
    """Run a study of `shape` in `directory`, alternating between `release_directory`'s halx and this one.

    Return both median times over `repeat_count` runs, their ratio, and this version's largest job. Only this
    version assigns cell types, which the first release lacks.
    """
    release_times = []
    current_times = []
    for _ in range(repeat_count):
        write_project(directory, shape.simulation, **shape.settings)
        release_times.append(time_clean_run(RUN_COMMAND, directory, PYTHONPATH=str(release_directory)))
        write_project(directory, shape.simulation, **shape.settings, cell_types="human")
        current_times.append(time_clean_run(RUN_COMMAND, directory, PYTHONPATH=str(WORKFLOW_ROOT)))
    release_seconds = median(release_times)
    current_seconds = median(current_times)
    ratio = current_seconds / release_seconds
    return [f"{release_seconds:.1f}", f"{current_seconds:.1f}", ratio, format_largest_job(directory)]


def time_fit(directory: Path, package_directory: Path) -> float:
    """Return the seconds of a warm fit to `directory`/cells.npy, by the halx in `package_directory`."""
    environment = os.environ | {"PYTHONPATH": str(package_directory)}
    return float(subprocess.check_output([sys.executable, "-c", FIT_PROGRAM], cwd=directory, env=environment))


def compare_fits(directory: Path, release_directory: Path, cell_count: int) -> list[float]:
    """Time a fit to `cell_count` cells by `release_directory`'s halx and this one; return both and their ratio."""
    cells, _ = simulate_gaussian_cells(cell_count)
    np.save(directory / "cells.npy", cells)
    del cells  # the subprocesses need the memory
    release_seconds = time_fit(directory, release_directory)
    current_seconds = time_fit(directory, WORKFLOW_ROOT)
    return [release_seconds, current_seconds, current_seconds / release_seconds]


def measure_edits(directory: Path, shape: StudyShape) -> Iterator[list[object]]:
    """Edit a finished study of `shape` cumulatively; yield each edit's rerun time, in seconds and as a fraction."""
    config_path = write_project(directory, shape.simulation, **DEFAULT_ANALYSIS, cell_types="human")
    config = json.loads(config_path.read_text())
    clean_seconds = time_clean_run(RUN_COMMAND, directory)
    first_cluster = read_result(directory / "results/study/tables/clusters.tsv").iloc[0]
    curation = f"cluster,name,model\n{first_cluster.cluster},Renamed,{first_cluster.model}\n"
    (directory / "names.csv").write_text(curation)
    type_table = (WORKFLOW_ROOT / "halx/cohort/human_types.txt").read_text()
    (directory / "types.txt").write_text(type_table.replace("Basophil", "Basophil granulocyte"))
    reversed_comparison = DEFAULT_ANALYSIS["comparison"] | {"case": "healthy", "control": "lupus"}
    edits = {
        "nothing": {},
        "a comparison": {"comparison": reversed_comparison},
        "the table of cell types": {"cell_types": "types.txt"},
        "curation": {"curation": "names.csv"},
    }
    for name, settings in edits.items():
        config |= settings
        config_path.write_text(json.dumps(config))
        seconds = time_command(RUN_COMMAND, directory)
        yield [name, f"{seconds:.1f}", seconds / clean_seconds]


def main() -> None:
    """Print the times of whole runs, of features, of edits, of a fit in memory, and of the largest report."""
    with open_work_directory() as parent_directory:
        release_directory = extract_first_release(parent_directory / "first_release")
        directories = {name: parent_directory / f"study{index}" for index, name in enumerate(REPEAT_COUNTS)}
        # This first run compiles the kernels.
        compare_whole_runs(directories[DEFAULT_STUDY], SHAPES[DEFAULT_STUDY], release_directory, 1)
        columns = ["first release, s", "now, s", "ratio"]
        run_rows = (
            [name, *compare_whole_runs(directories[name], SHAPES[name], release_directory, repeat_count)]
            for name, repeat_count in REPEAT_COUNTS.items()
        )
        print_table("Files to report", ["simulated", *columns, "largest job"], run_rows)
        feature_rows = [[name, *format_feature_seconds(directory)] for name, directory in directories.items()]
        print_table("Seconds in each feature's jobs", ["simulated", *RULES_BY_FEATURE], feature_rows)
        for name in (DEFAULT_STUDY, PAPER_STUDY):
            edit_rows = measure_edits(directories[name], SHAPES[name])
            print_table(f"An edit to {name}", ["edit to", "seconds", "of a whole run"], edit_rows)
        fit_row = compare_fits(parent_directory, release_directory, 10**7)
        print_table("HalX, warm, on 10⁷ simulated cells of 30 markers", columns, [fit_row])
        results_directory = directories[PAPER_STUDY] / "results/study"
        subprocess.run([sys.executable, "-m", "benchmarks.report", results_directory], check=True)


if __name__ == "__main__":
    main()
