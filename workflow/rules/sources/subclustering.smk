from halx.populations.sources.subclustering import build_subcluster_requests

SUBCLUSTER_REQUESTS = build_subcluster_requests(COHORT)
PARENT_FILES = get_source_files(method for method in COMPARED if method != "subclusters")

if "subclusters" in METHODS:
    SOURCE_TARGETS.append("<results>/figures/subclusters.png")


rule fit_subclusters:
    """Run HAL-x again inside each population that the config names."""
    input:
        get_input_files(PARENT_FILES),
        get_input_files(ALL_CELLS),
    output:
        models=directory("<results>/work/subcluster_models"),
    log:
        "<results>/logs/fit_subclusters.log",
    conda:
        "../../../envs/halx.yaml"
    threads: limit_threads(8)
    resources:
        mem_mb=memory(1500, per_gb=100),
        runtime=minutes(60),
    params:
        cells=ALL_CELLS,
        requests=SUBCLUSTER_REQUESTS,
        sources=PARENT_FILES,
        nested_methods=COHORT.get_methods(nested=True),
        max_cells=config["downsample"]["cells"],
        scaling_method=config["scaling"],
        embedding_config=config["embedding"],
        linkage_config=config["linkage"],
        seed=config["seed"],
    script:
        "../../scripts/fit_subclusters.py"


rule apply_subclusters:
    """Assign a subcluster to each event of a shard that is in one of those populations."""
    input:
        get_input_files(PARENT_FILES),
        get_input_files(ALL_CELLS.select_shard),
        models=rules.fit_subclusters.output.models,
    output:
        shard=temp(directory("<results>/work/subclusters/shard{shard}")),
    log:
        "<results>/logs/apply_subclusters/shard{shard}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=5),
    params:
        cells=ALL_CELLS.select_shard,
        parent_count=len(SUBCLUSTER_REQUESTS),
        sources=PARENT_FILES,
    script:
        "../../scripts/apply_subclusters.py"


rule subclusters:
    """Convert the subclusters to populations."""
    input:
        shards=expand("<results>/work/subclusters/shard{shard}", shard=SHARDS.shard_indices),
        models=rules.fit_subclusters.output.models,
    output:
        labels=directory("<results>/labels/subclusters"),
        populations="<results>/work/subclusters/populations.json",
        leaf_counts="<results>/work/subclusters/leaf_counts.npz",
    log:
        "<results>/logs/subclusters.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(400, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        parent_count=len(SUBCLUSTER_REQUESTS),
    script:
        "../../scripts/subclusters.py"


rule subcluster_figures:
    """Plot each parent's subclusters on that parent's embedding."""
    input:
        models=rules.fit_subclusters.output.models,
    output:
        "<results>/figures/subclusters.pdf",
        maps="<results>/figures/subclusters.png",
    log:
        "<results>/logs/subcluster_figures.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(5),
    params:
        parent_count=len(SUBCLUSTER_REQUESTS),
        simulated=COHORT.is_simulated,
    script:
        "../../scripts/subcluster_figures.py"
