from halx.plotting.data.grouping import build_grouping

GROUPING = build_grouping(config.get("comparison"))
HAS_GROUPS = len(set(COHORT.get_column(GROUPING.column).values())) > 1
EMBEDDING_NAME = "t-SNE" if config["embedding"]["method"] == "tsne" else "UMAP"
TYPE_FILES = get_source_files(["cell_types"])[0] if HAS_TYPES else None
TYPE_FIGURE_TABLES = (
    {"medians": "<results>/tables/population_medians.tsv", "embedding": "<results>/tables/embedding.tsv"}
    if HAS_TYPES
    else {}
)


def get_figure_png(name, category):
    """Return the PNG of the figure `name`, with its caption and `category` for `snakemake --report`."""
    return report(f"<results>/figures/{name}.png", caption=f"../report/{name}.rst", category=category)


def get_figure_files(name, category, has_table=True):
    """Return the PNG and the PDF of the figure `name` in the report's `category` and, if `has_table`, its TSV."""
    suffixes = ["pdf", "tsv"] if has_table else ["pdf"]
    return [get_figure_png(name, category), *(f"<results>/figures/{name}.{suffix}" for suffix in suffixes)]
