rule profile_populations:
    """Summarise each sample's markers in each population, and subsample cells for the random forests."""
    input:
        get_input_files(ALL_CELLS),
        labels="<results>/labels/{method}",
        populations="<results>/work/{method}/populations.json",
    output:
        profiles="<results>/work/{method}/profiles.npz",
    log:
        "<results>/logs/profile_populations_{method}.log",
    conda:
        "../../envs/halx.yaml"
    threads: limit_threads(SHARDS.cohort_thread_count)
    resources:
        mem_mb=memory(1000, per_gb=250),
        runtime=minutes(5, per_gb=2),
    params:
        cells=ALL_CELLS,
        method="{method}",
        forest_cells=config["auc"]["cells"],
        seed=config["seed"],
    script:
        "../scripts/profile_populations.py"


rule count_shared:
    """Compute the fraction of cells in each pair of populations, within and between sources."""
    input:
        get_input_files(get_source_files(COMPARED)),
    output:
        shared="<results>/work/shared_cells.npz",
    log:
        "<results>/logs/count_shared.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        sources=get_source_files(COMPARED),
        samples=tuple(COHORT.event_sources),
    script:
        "../scripts/count_shared.py"


rule differential:
    """Test each comparison's effect on each population's abundance and marker means."""
    input:
        get_input_files(get_profiled_source_files(COMPARED)),
        overlaps=rules.count_shared.output.shared,
    output:
        abundance="<results>/tables/abundance.tsv",
        state="<results>/tables/state.tsv",
        design="<results>/tables/design.tsv",
        design_samples="<results>/tables/design_samples.tsv",
    log:
        "<results>/logs/differential.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(20),
    params:
        sources=get_profiled_source_files(COMPARED),
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
    script:
        "../scripts/differential.py"


rule list_findings:
    """Select the findings: each change once, at the depth that explains it, with one false discovery rate."""
    input:
        get_input_files(get_profiled_source_files(COMPARED)),
        overlaps=rules.count_shared.output.shared,
        abundance=rules.differential.output.abundance,
        state=rules.differential.output.state,
        auc="<results>/tables/auc.tsv",
    output:
        findings="<results>/tables/findings.tsv",
        nested="<results>/tables/nested_findings.tsv",
        survival_curves="<results>/tables/survival_curves.tsv",
    log:
        "<results>/logs/list_findings.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        sources=get_profiled_source_files(COMPARED),
        named_methods=NAMED,
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
    script:
        "../scripts/list_findings.py"
