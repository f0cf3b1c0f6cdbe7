"""The gating figures, from the grown tree."""

from pathlib import Path

from halx.cytometree.tree import GatingTree
from halx.io.archive import read_archive
from halx.pipeline.job import run_job
from halx.plotting.figures.gating import plot_annotation, plot_gating_tree, plot_mixtures
from halx.plotting.layout import draw_title
from halx.plotting.style import save_figure


def write_gate_figures(
    gates: Path, subsample: Path, simulated: bool, tree: Path, mixtures: Path, annotation: Path
) -> None:
    """Plot the archive `gates` on its `subsample` of cells, as the PNGs `tree`, `mixtures` and `annotation`."""
    metadata, tree_arrays = read_archive(gates)
    gating_tree = GatingTree.from_arrays(tree_arrays)
    markers = metadata["markers"]
    _, subsample_arrays = read_archive(subsample)
    cells = subsample_arrays["cells"]
    leaves = subsample_arrays["leaf"]
    figures = {
        tree: plot_gating_tree(gating_tree, markers),
        mixtures: plot_mixtures(gating_tree, cells, leaves, markers),
        annotation: plot_annotation(cells, leaves, tree_arrays["annotation"], markers),
    }
    for path, figure in figures.items():
        draw_title(
            figure, f"Sample {metadata['sample']}" if metadata["sample"] else "The cohort's gating tree"
        )
        save_figure(figure, path.with_suffix(""), simulated)


if __name__ == "__main__":
    run_job(snakemake, write_gate_figures)
