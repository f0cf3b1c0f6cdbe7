COLLECTED_METHODS = [
    method for method, definition in SOURCE_DEFINITIONS.items() if definition.uses_collect_rule
]
NAMED_FILES = get_source_files(NAMED)
MEDIAN_FILES = (CLUSTER_FILES, *NAMED_FILES)


rule collect:
    """Gather a method's labels into one directory, and count each sample's cells by leaf."""
    input:
        shards=expand("<results>/work/{{method}}/shard{shard}", shard=SHARDS.shard_indices),
    output:
        labels=directory("<results>/labels/{method}"),
        leaf_counts="<results>/work/{method}/leaf_counts.npz",
    log:
        "<results>/logs/collect_{method}.log",
    wildcard_constraints:
        method="|".join(COLLECTED_METHODS),
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(300, per_gb=100),
        runtime=minutes(5, per_gb=1),
    script:
        "../scripts/collect.py"


rule count_events:
    """Count each sample's events that each pre-gate removed, that were retained, and that are outliers."""
    input:
        ingested=expand("<results>/work/ingest/shard{shard}.npz", shard=SHARDS.shard_indices),
        ingested_state=get_input_files(ALL_CELLS.checked),
        leaf_counts="<results>/work/halx/leaf_counts.npz",
    output:
        events="<results>/tables/events.tsv",
        pregates="<results>/tables/pregates.tsv",
    log:
        "<results>/logs/count_events.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(300),
        runtime=minutes(5),
    script:
        "../scripts/count_events.py"


rule count_populations:
    """Count each named population's cells, with its fractions of all cells and of its parent."""
    input:
        get_input_files(NAMED_FILES),
    output:
        table="<results>/tables/population_counts.tsv",
    log:
        "<results>/logs/count_populations.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        sources=NAMED_FILES,
    script:
        "../scripts/count_populations.py"


rule shard_medians:
    """Compute each marker's median in each cluster and named population, for a shard of samples."""
    input:
        get_input_files(MEDIAN_FILES),
        get_input_files(ALL_CELLS.select_shard),
    output:
        medians="<results>/work/medians/shard{shard}.npz",
    log:
        "<results>/logs/medians/shard{shard}.log",
    conda:
        "../../envs/halx.yaml"
    threads: SHARDS.get_thread_count
    resources:
        mem_mb=memory(1000, per_gb=200),
        runtime=minutes(5, per_gb=5),
    params:
        cells=ALL_CELLS.select_shard,
        sources=MEDIAN_FILES,
    script:
        "../scripts/shard_medians.py"


rule medians:
    """Tabulate the marker medians per sample, cluster and depth."""
    input:
        get_input_files(CLUSTER_FILES),
        shards=expand("<results>/work/medians/shard{shard}.npz", shard=SHARDS.shard_indices),
    output:
        table="<results>/tables/medians.tsv",
    log:
        "<results>/logs/medians.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5),
    params:
        source=CLUSTER_FILES,
    script:
        "../scripts/medians.py"


rule population_medians:
    """Tabulate the marker medians per sample and named population."""
    input:
        get_input_files(NAMED_FILES),
        shards=expand("<results>/work/medians/shard{shard}.npz", shard=SHARDS.shard_indices),
    output:
        table="<results>/tables/population_medians.tsv",
    log:
        "<results>/logs/population_medians.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5),
    params:
        sources=NAMED_FILES,
    script:
        "../scripts/population_medians.py"
