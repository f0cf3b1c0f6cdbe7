"""After any edits, the results are a clean run's, and no model and no file of the user's is lost.

HALX_EDIT_SEEDS and HALX_EDIT_STEPS make the random sequences more and longer.
"""

import os

import pytest

from tests.workflow.project_editor import ProjectEditor

EDITS = [
    *("add_sample", "drop_sample", "rename_sample", "swap_files", "rewrite_file", "change_cofactor"),
    *("change_role", "swap_groups", "drop_comparison", "change_depth", "change_export", "change_gating"),
    *("curate_clusters", "retrain_model"),
]
HAZARDS = ["plant_files", "edit_outputs", "mistype_command", "kill_run", "link_directory", "remove_work"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HALX_EDIT_SEEDS", 1))))
def test_random_edits_give_a_clean_runs_results_and_lose_nothing(project, tmp_path, seed):
    editor = ProjectEditor(project, tmp_path, seed)
    editor.plant_files()
    editor.run()
    pending_edits, pending_hazards = [], []
    for _ in range(int(os.environ.get("HALX_EDIT_STEPS", 5))):
        pending_edits = pending_edits or editor.rng.sample(EDITS, len(EDITS))
        pending_hazards = pending_hazards or editor.rng.sample(HAZARDS, len(HAZARDS))
        relocation = editor.rng.choice(["copy_project", "move_project"])
        for action in (*pending_edits[:3], relocation, *pending_hazards[:2]):
            print(action)
            getattr(editor, action)()
        del pending_edits[:3], pending_hazards[:2]
        editor.run_and_compare(*editor.rng.choice([[], [], ["counts"]]))
