REPORT_TABLE_PATHS = get_table_paths(list_report_tables())


rule page_cells:
    """Subsample the events that the report plots on any two markers."""
    input:
        get_input_files(get_source_files(COMPARED)),
        get_input_files(ALL_CELLS),
        pregates="<results>/tables/pregates.tsv",
    output:
        events="<results>/work/page_cells.npz",
    log:
        "<results>/logs/page_cells.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        sources=get_source_files(COMPARED),
        cells=ALL_CELLS,
        seed=config["seed"],
    script:
        "../scripts/page_cells.py"


rule report_page:
    """Render the findings, the clusters and the quality control as a single page that works offline."""
    input:
        get_input_files(sorted((PACKAGE_DIRECTORY / "report" / "templates").iterdir())),
        get_input_files(sorted((PACKAGE_DIRECTORY / "report" / "scripts").iterdir())),
        get_input_files(get_source_files(COMPARED)),
        get_input_files(PROFILED_COMPARED_FILES),
        get_input_files(REPORT_TABLE_PATHS),
        **get_lab_gate_inputs(),
        embedding_sample="<results>/work/atlas.npz",
        events=rules.page_cells.output.events,
        model="<results>/model.npz",
        naming=rules.cut_tree.output.naming,
        densities=rules.sample_quality.output.densities,
        pregate_plots=expand("<results>/work/drawings/shard{shard}.npz", shard=SHARDS.shard_indices),
    output:
        page=report("<results>/report.html", caption="../report/report.rst", category="Findings"),
    log:
        "<results>/logs/report_page.log",
    priority: 100  # the jobs before it inherit this, so the report never waits for a static figure
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000),
        runtime=minutes(10),
    params:
        sources=COHORT.get_sources(),
        source_files=get_source_files(COMPARED),
        profiled_sources=PROFILED_COMPARED_FILES,
        table_paths=REPORT_TABLE_PATHS,
        sheet=COHORT.get_sheet_rows(config["share"]["columns"]),
        preparation=ALL_CELLS.preparation,
        config=redact_paths(config, CONFIG_SCHEMA),
        simulated=COHORT.is_simulated,
    script:
        "../scripts/report_page.py"
