"""A user's own Snakefile can use the workflow as a module, as docs/clusters.md shows."""

import re
import subprocess
import sys

from halx.locations import WORKFLOW_ROOT
from tests.workflow.project_editor import ProjectEditor


def test_the_manuals_snakefile_runs_with_its_own_config_and_only_once(project, tmp_path):
    editor = ProjectEditor(project, tmp_path, 0)
    editor.write_tables()
    manual = (WORKFLOW_ROOT / "docs/clusters.md").read_text()
    (editor.directory / "Snakefile").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])

    def run_snakemake():
        """Run the rule `count_rows`, assert success, and return stdout and stderr."""
        command = [sys.executable, "-m", "snakemake", "--cores", "1", "count_rows"]
        process = subprocess.run(command, cwd=editor.directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout + process.stderr

    run_snakemake()
    counts = editor.project.read_table("counts")
    assert set(counts["sample"]) == set(editor.sheet["sample"])
    assert int((editor.directory / "row_count.txt").read_text()) == len(counts) + 1
    assert "Nothing to be done" in run_snakemake()
