import numpy as np

from tests.fcs_files import simulate_stained_events
from tests.gate_files import format_population, format_range, format_sample, write_columns, write_workspace
from tests.workflow.conftest import Project

MARKERS = ("CD3", "CD19", "CD14")


def test_a_gate_that_contradicts_flowjo_is_reported_without_blocking_the_others(tmp_path):
    values = simulate_stained_events(np.random.default_rng(0), 1000, len(MARKERS), fluorescence=True)
    write_columns(tmp_path / "a.fcs", dict(zip(MARKERS, values.T, strict=True)))
    t_count, b_count, _ = (values >= 1000).sum(axis=0)
    populations = format_population("T/NKT", format_range("CD3", 1000), count=t_count)
    populations += format_population("B", format_range("CD19", 1000), count=900)
    write_workspace(tmp_path, format_sample(populations))
    (tmp_path / "samples.tsv").write_text("sample\tfile\na\ta.fcs\n")
    (tmp_path / "panel.tsv").write_text("marker\tcofactor\n" + "".join(f"{name}\t150\n" for name in MARKERS))
    config = {"name": "study", "samples": "samples.tsv", "panel": "panel.tsv", "gates": "lab.wsp"}
    project = Project(tmp_path, config)
    message = f"has {b_count} events here and 900 in FlowJo"

    assert message in project.run().stderr
    cells = project.read_table("population_counts").set_index("population").cells
    assert cells["T/NKT"] == t_count
    assert np.isnan(cells["B"])
    assert message in (project.get_results_directory() / "report.html").read_text(encoding="utf-8")
    assert message in project.run(check=False, pregates=[{"gates": "B"}]).stderr
