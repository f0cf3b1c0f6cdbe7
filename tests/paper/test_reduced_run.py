"""One run of `paper` with config/paper_reduced.yaml, on a Levine-32 file that the test writes."""

import re

import pytest
import yaml

from halx.cohort.simulated_populations import PLANTED_SHIFT
from halx.io.tables import read_result
from workflow.paper.registry import RESOURCES_DIRECTORY


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, run_snakemake, data, write_levine):
    """Run the reduced `paper` target, and return its working directory."""
    directory = tmp_path_factory.mktemp("paper")
    write_levine(directory / "data", 32)
    for name in ("gvhd", "hipc"):
        (directory / "data" / name).symlink_to(data / name)
    run_snakemake(directory, "paper", data=directory / "data", reduced=True)
    return directory


@pytest.fixture(scope="module")
def page_sections(run_directory):
    """Return the HTML of each exhibit's section, by id."""
    sections = re.findall(
        r'<section id="(\w+)">(.*?)</section>', (run_directory / "results/paper/index.html").read_text(), re.S
    )
    return dict(sections)


def read_paper_table(run_directory, path):
    """Read the table at `path`, relative to `results/paper` in `run_directory`."""
    return read_result(run_directory / "results/paper" / path)


def test_a_second_run_does_nothing(run_directory, run_snakemake):
    assert "Nothing to be done" in run_snakemake(
        run_directory, "paper", data=run_directory / "data", reduced=True
    )


def test_every_exhibit_is_on_the_page_with_files_that_exist(run_directory, page_sections):
    published = yaml.safe_load((RESOURCES_DIRECTORY / "published.yaml").read_bytes())
    assert list(page_sections) == [name for section in published.values() for name in section]
    for name, section in page_sections.items():
        links = re.findall(r'(?:src|href)="([^"]+)"', section)
        assert links, name
        assert all((run_directory / "results/paper" / link).stat().st_size for link in links)


def test_every_published_value_has_a_reproduction_unless_its_method_or_data_is_absent(page_sections):
    absent = {name for name, section in page_sections.items() if 'class="absent"' in section}
    assert absent == {"halx_table1", "halx_fig5", "cytometree_table2", "cytometree_fig5"}


def test_the_manuals_table_gives_the_reproduced_then_the_published_value(run_directory):
    actual = (
        read_paper_table(run_directory, "cytometree_table2/f_measures.tsv")
        .query("method == 'cytometree, t = 0.1'")
        .f_measure.mean()
    )
    text = (run_directory / "results/paper/papers.md").read_text()
    assert f"| cytometree, t = 0.1 | {actual:.2f} (0.88) | not run (0.94) |" in text
    assert "| flowMeans | published only (0.88) |" in text
    assert "paper.cohorts.wnv" in text
    assert 0.7 < actual < 1


def test_the_populations_of_a_file_in_levines_layout_are_found(run_directory):
    scores = read_paper_table(run_directory, "halx_table1/table1.tsv").set_index(["method", "data"]).mean_f1
    for cells in ("Levine-32", "Levine-32, all cells"):
        assert scores["HAL-x, defaults", cells] > 0.95
        assert scores["HAL-x, paper's settings, depth picked with the labels", cells] > 0.95


def test_manual_percentages_are_those_counted_from_the_public_files(run_directory, data):
    counts = read_result(data / "hipc/manual_counts.tsv").set_index("sample").loc["W2_4"]
    actual = read_paper_table(run_directory, "cytometree_table1/table1.tsv").set_index("population")[
        "Manual, %"
    ]
    assert actual.to_dict() == pytest.approx((100 * counts[actual.index] / counts.events).to_dict())


def test_fig_6_finds_a_planted_marker(page_sections):
    markers = re.search(
        r"Its markers</th>.*</td>\s*<td class=\"ours\">(.*?)</td>\s*</tr>", page_sections["halx_fig6"], re.S
    )[1]
    assert {driver.split()[0] for driver in markers.split(", ")} & set(PLANTED_SHIFT)
