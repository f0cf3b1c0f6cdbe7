# Profiles and tests are computed only for a comparison.
PROFILED_COMPARED_FILES = get_profiled_source_files(COMPARED if HAS_COMPARISON else [])
DOUBTS_TABLE_PATHS = get_table_paths(["auc", "abundance", "state", "findings"] if HAS_COMPARISON else [])


rule sample_quality:
    """Flag outlying samples, and compute every sample's MDS coordinates and marker histograms."""
    input:
        get_input_files(ALL_CELLS),
    output:
        table="<results>/tables/sample_quality.tsv",
        densities="<results>/work/densities.npz",
    log:
        "<results>/logs/sample_quality.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(5, per_gb=1),
    params:
        cells=ALL_CELLS,
        batch_by_sample=COHORT.get_column("batch"),
        seed=config["seed"],
    script:
        "../scripts/sample_quality.py"


rule pregate_tests:
    """Test whether a pre-gate removes a larger fraction of one group's events than of the other's."""
    input:
        events=rules.count_events.output.events,
        pregates=rules.count_events.output.pregates,
    output:
        table="<results>/tables/pregate_tests.tsv",
    log:
        "<results>/logs/pregate_tests.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600),
        runtime=minutes(5),
    params:
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
    script:
        "../scripts/pregate_tests.py"


rule flag_batches:
    """Flag the populations that come mostly from one batch."""
    input:
        get_input_files(get_source_files(COMPARED)),
    output:
        table="<results>/tables/batches.tsv",
    log:
        "<results>/logs/flag_batches.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        sources=get_source_files(COMPARED),
        batch_by_sample=COHORT.get_column("batch"),
    script:
        "../scripts/flag_batches.py"


rule doubts:
    """List the populations that come mostly from one subject, and the findings that depend on flagged samples."""
    input:
        get_input_files(get_source_files(COMPARED)),
        get_input_files(PROFILED_COMPARED_FILES),
        get_input_files(DOUBTS_TABLE_PATHS),
        quality=rules.sample_quality.output.table,
    output:
        table="<results>/tables/doubts.tsv",
    log:
        "<results>/logs/doubts.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(20),
    params:
        sources=get_source_files(COMPARED),
        profiled_sources=PROFILED_COMPARED_FILES,
        table_paths=DOUBTS_TABLE_PATHS,
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
        seed=config["seed"],
    script:
        "../scripts/doubts.py"
