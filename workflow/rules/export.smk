FCS_SOURCE_FILES = get_source_files(COHORT.get_methods(tested=True))
ANNDATA_SOURCE_FILES = get_source_files(COMPARED)
EXPORTED_TRAITS = {source.method: source for source in COHORT.get_sources(tested=True)}


rule embedding_table:
    """Tabulate each embedded cell's coordinates and cluster."""
    input:
        get_input_files(CLUSTER_FILES),
        downsample=rules.downsample.output.downsample,
        embedding=rules.embed.output.embedding,
    output:
        table="<results>/tables/embedding.tsv",
    log:
        "<results>/logs/embedding_table.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(500, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        source=CLUSTER_FILES,
        simulated=COHORT.is_simulated,
    script:
        "../scripts/embedding_table.py"


rule export_fcs:
    """Export each sample's original events, with channels for their populations."""
    input:
        get_input_files(FCS_SOURCE_FILES),
        get_input_files(COHORT.event_sources),
        downsample=rules.downsample.output.downsample,
        embedding=rules.embed.output.embedding,
    output:
        output_directory=directory("<results>/export/fcs"),
        key_table="<results>/export/fcs_populations.tsv",
    log:
        "<results>/logs/export_fcs.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(500, per_gb=400),
        runtime=minutes(10, per_gb=2),
    params:
        event_sources=COHORT.event_sources,
        sources=FCS_SOURCE_FILES,
        traits=EXPORTED_TRAITS,
        keywords=tuple(config["share"]["keywords"]),
    script:
        "../scripts/export_fcs.py"


rule export_anndata:
    """Export the cohort's transformed cells, with their populations and their sample sheet columns."""
    input:
        get_input_files(ANNDATA_SOURCE_FILES),
        get_input_files(ALL_CELLS),
        downsample=rules.downsample.output.downsample,
        embedding=rules.embed.output.embedding,
    output:
        anndata="<results>/export/cells.h5ad",
    log:
        "<results>/logs/export_anndata.log",
    conda:
        "../../envs/halx.yaml"
    threads: 4
    resources:
        mem_mb=memory(700, per_gb=400),
        runtime=minutes(10, per_gb=2),
    params:
        cells=ALL_CELLS,
        sources=ANNDATA_SOURCE_FILES,
        traits=EXPORTED_TRAITS,
        sheet=COHORT.get_sheet_rows(config["share"]["columns"]),
        embedding_method="tsne" if config["embedding"]["method"] == "tsne" else "umap",
        simulated=COHORT.is_simulated,
    script:
        "../scripts/export_anndata.py"
