import re

import yaml

from workflow.paper.registry import RESOURCES_DIRECTORY, get_pinned_file

FILE_NAME = "gvhd/labels1.csv"


def test_the_download_rule_fetches_once_and_keeps_its_file_when_the_mirror_goes(
    run_snakemake, server, closed_port_url, data, tmp_path
):
    server.files[get_pinned_file(FILE_NAME, server.url)["url"].removeprefix(server.url)] = (
        data / FILE_NAME
    ).read_bytes()
    for mirror in (server.url, closed_port_url):
        run_snakemake(tmp_path, f"results/paper/downloads/{FILE_NAME}", mirror=mirror)
        assert (tmp_path / "results/paper/downloads" / FILE_NAME).read_bytes() == (
            data / FILE_NAME
        ).read_bytes()
    assert [method for method, _ in server.requests].count("GET") == 1


def test_an_ordinary_run_does_not_look_for_the_papers_data(run_snakemake, server, tmp_path):
    assert "paper_" not in run_snakemake(tmp_path, "--dry-run", mirror=server.url)
    assert not server.requests


def test_offline_the_page_is_planned_without_a_download(run_snakemake, closed_port_url, tmp_path):
    dry_run_output = run_snakemake(tmp_path, "paper", "--dry-run", mirror=closed_port_url)
    assert "results/paper/halx_fig6" in dry_run_output
    assert "results/paper/index.html" in dry_run_output
    assert "paper_download" not in dry_run_output


def test_online_the_run_asks_for_every_pinned_file(run_snakemake, server, tmp_path):
    server.serve_all_pinned_paths()
    dry_run_output = run_snakemake(tmp_path, "paper", "paper_peers", "--dry-run", mirror=server.url)
    assert dry_run_output.count("rule paper_download:") == len(server.files)
    for section in yaml.safe_load((RESOURCES_DIRECTORY / "published.yaml").read_bytes()).values():
        assert all(f"results/paper/{exhibit}" in dry_run_output for exhibit in section)


def test_the_peers_join_the_page_once_they_exist_or_are_asked_for(run_snakemake, closed_port_url, tmp_path):
    def list_included_peers(*targets):
        """Return the peers that the runtime figure depends on in a dry run of `targets`."""
        dry_run_output = run_snakemake(tmp_path, *targets, "--dry-run", mirror=closed_port_url)
        return re.findall(
            r"peers/runtime_(\w+)", re.search(r"rule paper_runtime_figure:\n(.*)", dry_run_output)[1]
        )

    assert list_included_peers("paper") == []
    assert len(list_included_peers("paper", "paper_peers")) == 5
    (tmp_path / "results/paper/peers").mkdir(parents=True)
    (tmp_path / "results/paper/peers/runtime_PARC.tsv").touch()
    assert list_included_peers("paper") == ["PARC"]


def test_the_papers_rules_pass_snakemakes_lint(run_snakemake, data, tmp_path):
    assert "Congratulations" in run_snakemake(tmp_path, "paper", "--lint", data=data)
