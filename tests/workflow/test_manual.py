"""The manual's commands and examples, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from halx.cohort.simulated_populations import PLANTED_SHIFT
from halx.io.tables import read_result
from halx.locations import WORKFLOW_ROOT as ROOT
from tests.support.configs import ALL_FEATURES


def read_code_blocks(page, language):
    """Return the fenced `language` code blocks of the Markdown file `page`."""
    code_blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert code_blocks
    return code_blocks


def run_command(command, directory):
    """Run `command` in `directory` with this environment's programs, and return its standard output."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        command, cwd=directory, env=os.environ | {"PATH": search_path}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    """Run the tutorial's commands, and return their working directory."""
    directory = tmp_path_factory.mktemp("tutorial")
    run_command(["bash", "-ec", "\n".join(read_code_blocks("docs/tutorial.md", "sh"))], directory)
    return directory


def test_the_tutorial_finds_the_planted_shift_first(tutorial_directory):
    tables = tutorial_directory / "results/demo/tables"
    # The shift also moves cells between the neutrophils' finest clusters, so the first finding can be of any kind.
    first_finding = read_result(tables / "findings.tsv").iloc[0]
    assert first_finding.stratum == "PMN" and re.search(r"eutrophil|CD66b\+", first_finding.population)
    changes = read_result(tables / "state.tsv").query("stratum == 'PMN' and q_value < 0.05")
    changes = changes[changes.name.str.contains("eutrophil") & changes.marker.isin(PLANTED_SHIFT)]
    strongest = changes.nsmallest(1, "p_value").iloc[0]
    assert strongest.effect == pytest.approx(PLANTED_SHIFT[strongest.marker], rel=0.5)
    assert (
        '<span class="badge">Simulated data</span>'
        in (tutorial_directory / "results/demo/report.html").read_text()
    )
    assert set(read_result(tutorial_directory / "new_samples/counts.tsv")["sample"]) == {"HD001_PBMC"}


def test_the_flow_guide_gives_flowjos_counts_and_scores_against_them(tmp_path, data):
    (tmp_path / "flow").symlink_to(data / "mouse_flow")
    run_command(["bash", "-ec", "\n".join(read_code_blocks("docs/flow.md", "sh"))], tmp_path)
    tables = {path.stem: read_result(path) for path in (tmp_path / "results/flow/tables").glob("*.tsv")}
    cells = tables["population_counts"].query("method == 'gates'").set_index("population").cells
    assert cells["CD8 T cells"] == pytest.approx(1407, abs=2)
    assert cells["Singlets2"] == tables["events"].cells.item() < 19_212
    assert tables["scores"].query("metric == 'f_measure'").value.min() > 0.9


def test_catalysts_tables_find_ps6_in_stimulated_b_cells(tmp_path, data):
    sheet, panel = (pd.read_csv(data / "bcrxl" / f"{name}.tsv", sep="\t") for name in ("samples", "panel"))
    sheet = sheet[sheet.subject.isin(sheet.subject.unique()[:5])]
    for name in sheet.file:
        (tmp_path / name).symlink_to(data / "bcrxl" / name)
    headings = {"file": "file_name", "sample": "sample_id", "group": "condition", "subject": "patient_id"}
    headings |= {"channel": "fcs_colname", "marker": "antigen", "role": "marker_class"}
    for name, table in {"metadata": sheet, "panel": panel}.items():
        table.rename(columns=headings).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "config.yaml").write_text(read_code_blocks("docs/catalyst.md", "yaml")[0])
    findings_path = "results/study/tables/findings.tsv"
    run_command(["halx", "run", "config.yaml", findings_path], tmp_path)
    finding = read_result(tmp_path / findings_path).query("marker == 'pS6' and effect > 2").iloc[0]
    assert re.search(r"B cell|CD20\+", finding.population) and (finding.cases, finding.controls) == (5, 5)


def test_every_comparison_of_the_guide_runs_to_a_report_and_scores_new_subjects(tutorial_directory):
    sheet = pd.read_csv(tutorial_directory / "results/simulated-data/demo/samples.tsv", sep="\t")
    subject_codes = pd.factorize(sheet.subject)[0]
    sheet.assign(
        file="results/simulated-data/demo/" + sheet.file,
        response=np.where(sheet.group == "healthy", "HD", np.where(subject_codes % 2, "R", "NR")),
        visit=sheet.tissue.map({"PBMC": "day0", "PMN": "day28"}),
        age=20 + subject_codes * 7 % 27,
        days=100 + subject_codes * 11 % 27,
        died=np.sign(subject_codes % 4),
    ).to_csv(tutorial_directory / "wide.csv", index=False)
    text = (ROOT / "docs/comparisons.md").read_text().replace("drug", "lupus").replace("placebo", "healthy")
    comparisons = yaml.safe_load(read_code_blocks("docs/comparisons.md", "yaml")[0])["comparison"]
    inline_examples = map(yaml.safe_load, re.findall(r"\| `(\{.*\})` \|", text))
    comparisons += [example for example in inline_examples if example not in comparisons]
    config = {
        "samples": "wide.csv",
        "model": "results/demo/model.npz",
        "gating": {"enabled": False},
        "auc": {"trees": 60},
    }
    (tutorial_directory / "wide.yaml").write_text(yaml.safe_dump(config | {"comparison": comparisons}))
    run_command(["halx", "run", "wide.yaml"], tutorial_directory)
    design = read_result(tutorial_directory / "results/wide/tables/design.tsv")
    assert set(design.kind) == {"groups", "levels", "number", "change", "survival"}
    files = ["results/simulated-data/demo/" + name for name in sheet.file[:2]]
    run_command(
        ["halx", "predict", "results/wide/model.npz", *files, "--output", "scored"], tutorial_directory
    )
    assert read_result(tutorial_directory / "scored/subject_scores.tsv").prediction.notna().sum() == 2


def test_the_python_examples_run(tutorial_directory):
    assertion = "assert len(set(five)) == 5 and events.population.notna().mean() > 0.8"
    run_command(
        [sys.executable, "-c", "\n".join([*read_code_blocks("docs/python.md", "python"), assertion])],
        tutorial_directory,
    )


def test_the_example_configs_are_valid(tutorial_directory):
    for example in read_code_blocks("config/README.md", "yaml"):
        (tutorial_directory / "my.yaml").write_text(
            example.replace("samples.tsv", "results/simulated-data/demo/samples.tsv")
        )
        assert "rule train" in run_command(["halx", "run", "my.yaml", "--dry-run"], tutorial_directory)


def test_the_cluster_commands_plan_a_run(tutorial_directory):
    # Snakemake rejects a job group that has an outside job between two of its own, so every rule is enabled.
    (tutorial_directory / "phenotypes.txt").write_text("T: CD3+ CD19-\n")
    config = ALL_FEATURES | {"simulation": {}, "gating": {"phenotypes": "phenotypes.txt"}}
    (tutorial_directory / "my.yaml").write_text(yaml.safe_dump(config))
    for line in "".join(read_code_blocks("docs/clusters.md", "console")).splitlines():
        # Building a conda environment and submitting jobs are left to benchmarks/resilience.py.
        command = line.replace("--sdm conda", "").replace("workflow/", f"{ROOT}/workflow/")
        command = command.replace("snakemake ", f"snakemake --snakefile {ROOT}/Snakefile ")
        assert "rule train" in run_command(["bash", "-c", f"{command} --dry-run"], tutorial_directory)


def test_every_link_between_pages_resolves():
    for page in (ROOT / "README.md", ROOT / "config/README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
