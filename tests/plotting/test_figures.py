import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from halx.hal.tree import MergeTree
from halx.io.tables import read_result
from halx.plotting.colours import MARKER_COLOUR_SCALE, assign_population_colours
from halx.plotting.data.embedding_sample import QUANTILE_LEVELS, EmbeddingSample
from halx.plotting.data.grouping import build_grouping
from halx.plotting.data.quality_tables import BatchQuantiles
from halx.plotting.data.sample_groups import SampleGroups
from halx.plotting.figures.abundance import plot_abundance, plot_composition
from halx.plotting.figures.auc import plot_auc, plot_drivers
from halx.plotting.figures.embedding import plot_embedding
from halx.plotting.figures.heatmap import HeatmapData, plot_heatmap
from halx.plotting.figures.hierarchy import plot_hierarchy
from halx.plotting.figures.variability import draw_variance_components
from halx.plotting.layout import PAGE_WIDTH_INCHES, ColourLegend, RasterImage
from halx.plotting.text import TextLabels
from halx.populations.model import Population, Populations
from halx.report.data.clusters import build_cluster_data
from tests.plotting.artists import format_hex_colour, list_texts, list_x_tick_labels


def build_alignment_table():
    """Return quantiles in which only the marker "shifted" differs between batches, by 2, before alignment."""
    rows = [
        ("T", marker, batch, level, level + (shift if batch == "b" else 0), level)
        for marker, shift in (("constant", 0), ("shifted", 2))
        for batch in "ab"
        for level in (0.25, 0.75)
    ]
    return pd.DataFrame(rows, columns=["population", "marker", "batch", "quantile", "before", "after"])


def test_cluster_quantiles_are_numpys_of_all_sampled_cells_whichever_were_embedded():
    rng = np.random.default_rng(0)
    cells = rng.gamma(2, size=(900, 3)).astype(np.float32)
    leaves = rng.choice([0, 1, 3], 900)
    clusters = [Population(0, "", (0,)), Population(9, "", (0, 3)), Population(2, "", (2,))]
    embedding = {"rows": np.arange(10), "coordinates": np.c_[np.arange(10), np.zeros(10)]}
    embedding_sample = EmbeddingSample.from_cells(cells, leaves, np.arange(900), embedding, "abc", clusters)
    for index, is_member in enumerate((leaves == 0, leaves != 1)):
        expected = np.quantile(cells[is_member], QUANTILE_LEVELS, axis=0)
        np.testing.assert_allclose(embedding_sample.quantiles[index], expected, rtol=1e-5)
    assert np.isnan(embedding_sample.quantiles[2]).all()
    rows = embedding_sample.coordinates[:, 0].astype(int)
    np.testing.assert_array_equal(embedding_sample.sample, rows)
    np.testing.assert_array_equal(embedding_sample.leaf, leaves[rows])


def test_each_cell_has_its_clusters_colour_and_each_cluster_its_id():
    leaves = np.repeat([0, 1, 2], [5, 7, 11])
    clusters = [Population(8, "merged", (0, 2)), Population(1, "single", (1,)), Population(3, "empty", (3,))]
    colours = {8: "#ff0000", 1: "#00ff00", 3: "#0000ff"}
    axes = plot_embedding(np.c_[leaves, leaves**2].astype(float), leaves, clusters, colours, "").axes[-1]
    image = axes.findobj(RasterImage)[0].pixels[::-1]
    # The map is twice as high as it is wide, and centred.
    positions = (np.array([(0.25, 0), (0.5, 0.25), (0.75, 1)]) + 0.04) / 1.08 * len(image)
    assert [format_hex_colour(image[int(y), int(x)]) for x, y in positions] == [
        "#ff0000",
        "#00ff00",
        "#ff0000",
    ]
    assert axes.findobj(TextLabels)[0].texts == ["8", "1"]


def test_a_heatmap_has_whole_names_and_separate_state_markers_within_a_page():
    clusters = [Population(7, "Effector memory CD8 T cell, CD57+ KLRG1+ CD27- HLA-DRdim", (0,))]
    markers = ["pS6", *(f"CD{number}" for number in range(35))]
    medians = np.array([[5, 1, *[3] * 34]])
    heatmap = HeatmapData(clusters, [1], markers, medians, np.array([[1] * 36, [5] * 36]), ["pS6"])
    figure = plot_heatmap(heatmap, ColourLegend.from_clusters(clusters, {7: "#000000"}), "")
    assert f"7  {clusters[0].name}" in list_texts(figure)
    assert figure.get_figwidth() == PAGE_WIDTH_INCHES
    expected_colours = [
        MARKER_COLOUR_SCALE[0],
        *[MARKER_COLOUR_SCALE[4]] * 34,
        "#ffffff",
        MARKER_COLOUR_SCALE[-1],
    ]
    assert list(map(format_hex_colour, figure.findobj(RasterImage)[0].pixels[0])) == expected_colours
    marker_labels = next(artist for artist in figure.findobj(TextLabels) if artist.texts == markers)
    assert marker_labels.points[:, 0].argmax() == 0


def test_the_slider_stops_at_each_cut_of_the_tree(make_synthetic_run):
    run = make_synthetic_run(leaf_count=9)
    rng = np.random.default_rng(1)
    roots = list(range(9))
    merges = []
    for node in range(9, 17):
        merges.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    tree = MergeTree.from_merges(merges, np.sort(rng.uniform(0.5, 1, 8)))
    nodes = tuple(Population(node, "", tuple(leaves)) for node, leaves in enumerate(tree.leaves))
    clusters = tuple(nodes[node] for node in np.unique(tree.cut_at_score(0.8)))
    clustering = Populations(9, {"0.8": clusters}, "0.8", nodes)
    stops = build_cluster_data(tree, [""] * 17, clustering, EmbeddingSample.load(run.paths["atlas"]))["stops"]
    assert [len(stop["nodes"]) for stop in stops] == list(range(1, 10))
    assert all(set(stop["nodes"]) == set(tree.cut_at_score(float(stop["depth"]))) for stop in stops)


def test_the_hierarchy_shows_a_curated_merge_on_both_its_branches(make_synthetic_run):
    run = make_synthetic_run(curation={0: "T cells", 3: "T cells"})
    assert list_texts(plot_hierarchy(run.tree, run.clustering)).count("7") == 2


def test_abundance_shows_a_group_that_is_not_compared_and_a_sample_without_the_cluster():
    sheet = [{"response": level} for level in ("HD", "R", "NR")]
    grouping = build_grouping([{"column": "age"}, {"column": "Response", "case": "R", "control": "NR"}])
    groups = SampleGroups.from_grouping(sheet, grouping)
    strata = SampleGroups.from_column(sheet, "")
    fractions = np.array([[0.1], [0.0], [0.01]])
    axes = plot_abundance(fractions, [Population(0, "", (0,))], {0: "#000000"}, groups, strata, "").axes[-1]
    label_by_x = dict(zip(axes.get_xticks(), list_x_tick_labels(axes), strict=True))
    assert groups.levels == ["NR", "R", "HD"]
    assert [label_by_x[x] for dots in axes.collections for x, _ in dots.get_offsets()] == ["1", "0", "10"]


def test_composition_bars_are_in_order_of_group_and_stack_from_the_top():
    sheet = [{"group": "b"}, {"group": "a"}]
    groups = SampleGroups.from_column(sheet, "group")
    strata = SampleGroups.from_column(sheet, "")
    fractions = np.array([[0.1, 0.9], [0.7, 0.3]])
    figure = plot_composition(fractions, ["T", "B"], ["red", "blue"], ["s1", "s2"], groups, strata, "")
    bottom_layer = figure.axes[0].collections[0].get_paths()[0].vertices
    assert bottom_layer[[1, 5], 1].tolist() == [30, 90]
    assert ["s2", "s1"] in [artist.texts for artist in figure.findobj(TextLabels)]


@pytest.mark.parametrize(("finding", "expected_aucs"), [("yes", [0.95]), ("no", [])])
def test_only_findings_are_filled(make_synthetic_run, finding, expected_aucs):
    run = make_synthetic_run(planted=(0.95, 0.8, 0.001, finding))
    colours = assign_population_colours(run.clustering)
    axes = plot_auc(run.tables["auc"], list(run.clustering.depths), colours).axes[0]
    filled_dots = [dots for dots in axes.collections if len(dots.get_facecolors())]
    assert [y for dots in filled_dots for _, y in dots.get_offsets()] == expected_aucs


def test_a_large_sample_does_not_outweigh_the_others_among_the_drivers():
    sample_indices = np.repeat([0, 1, 2], [900, 100, 50])
    cells = sample_indices[:, None].astype(float)
    figure = plot_drivers(
        cells, sample_indices, sample_indices == 2, ["M"], {"control": "blue", "case": "red"}, ""
    )
    control_outline = figure.axes[0].collections[0].get_paths()[0].vertices
    assert np.unique(control_outline[:, 1].round(6)).tolist() == [0, 0.5]


def test_variance_components_are_stacked_and_an_unfitted_population_has_no_bar():
    variances = {"var_subject": [1, np.nan], "var_centre": [2, np.nan], "var_residual": [4, np.nan]}
    axes = Figure().add_subplot()
    draw_variance_components(axes, pd.DataFrame({"population": ["T", "B"], "converged": True, **variances}))
    bars = [
        (bar.get_x(), bar.get_width(), round(bar.get_center()[1])) for bar in axes.patches if bar.get_width()
    ]
    assert bars == [(0, 1, 0), (1, 2, 0), (3, 4, 0)]
    assert axes.get_legend_handles_labels()[1] == ["Subject", "Centre", "Residual"]


def test_the_most_shifted_marker_comes_first():
    quantiles = BatchQuantiles.from_table(build_alignment_table())
    assert quantiles.compute_batch_ranges().tolist() == [[[0, 0], [2, 0]]]
    [(title, values)] = quantiles.select_largest_ranges(1)
    assert title == "shifted in T"
    assert values.tolist() == [[[0.25, 0.75], [2.25, 2.75]], [[0.25, 0.75], [0.25, 0.75]]]


@pytest.mark.parametrize(
    "options",
    [
        {"suffix": " $\\a$ _<b>", "curation": {0: "T", 3: "T"}},
        {"sample_count": 1, "leaf_count": 1, "groups": (), "has_comparison": False},
    ],
)
def test_every_figure_is_written_as_png_and_pdf(make_synthetic_run, script, options):
    run = make_synthetic_run(**options)
    output_directory = run.directory / "figures"
    shared_arguments = {
        "model": run.paths["model"],
        "cluster_files": run.source_files.source,
        "embedding_name": "UMAP",
        "simulated": True,
    }
    script("cluster_figures", "write_cluster_figures")(
        atlas=run.paths["atlas"],
        state_markers=run.markers[:1],
        embeddings=output_directory / "embedding",
        heatmaps=output_directory / "heatmap",
        hierarchy=output_directory / "hierarchy.png",
        **shared_arguments,
    )
    run.tables["embedding"] = {"sample": run.samples, "event": [0] * len(run.samples)}
    run.tables["embedding"] |= dict.fromkeys(("x", "y", "cluster"), range(len(run.samples)))
    script("sample_figures", "write_sample_figures")(
        embedding=run.write_table("embedding"),
        events=run.write_table("events"),
        pregates=run.write_table("pregates"),
        quality=run.write_table("sample_quality"),
        densities=run.paths["densities"],
        sheet=run.sheet,
        grouping=build_grouping(run.comparison),
        abundance=output_directory / "abundance.png",
        gate_plots=[run.paths["drawings"]],
        **shared_arguments,
    )
    table_stems = {"abundance", "composition", "map_markers"}
    table_stems |= {f"{name}_{depth}" for name in ("embedding", "heatmap") for depth in run.clustering.depths}
    if run.groups:
        table_stems |= {"map_group", "map_batch"}
    assert {path.stem for path in output_directory.rglob("*.tsv")} == table_stems
    abundance = read_result(output_directory / "abundance.tsv")
    assert abundance.groupby("sample").cells.sum().eq(sum(run.counts)).all()

    figure_stems = table_stems | {"hierarchy", "quality", "samples", "pregates"}
    if run.has_comparison:
        run.tables["alignment"] = build_alignment_table()
        write_figure = script("aligned_figure", "write_alignment_figure")
        write_figure(run.write_table("alignment"), True, output_directory / "alignment.png")
        figure_stems.add("alignment")
    expected_names = {stem + suffix for stem in figure_stems for suffix in (".png", ".pdf")}
    assert {path.name for path in output_directory.rglob("*.p??")} == expected_names
