# The rules that train the model are in ../hal.smk.
TYPE_NAMES = COHORT.output_directory / "work" / "halx" / "names.json" if HAS_TYPES else None


rule predict:
    """Assign every event of a shard its leaf, which determines its cluster at every depth."""
    input:
        get_input_files(TYPE_CELLS.select_shard),
        model="<results>/model.npz",
    output:
        shard=temp(directory("<results>/work/halx/shard{shard}")),
    log:
        "<results>/logs/predict/shard{shard}.log",
    conda:
        "../../../envs/halx.yaml"
    threads: SHARDS.get_thread_count
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=5),
    params:
        cells=TYPE_CELLS.select_shard,
    script:
        "../../scripts/predict.py"


rule cut_tree:
    """Cut the tree at the depths to report, and apply the curation table."""
    input:
        get_input_files(COHORT.get_config_path("curation")),
        get_input_files(TYPE_NAMES),
        model="<results>/model.npz",
    output:
        populations="<results>/work/halx/populations.json",
        naming="<results>/work/halx/naming.json",
        tree_table="<results>/tables/tree.tsv",
    log:
        "<results>/logs/cut_tree.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(300),
        runtime=minutes(5),
    params:
        depths=config["depths"],
        type_names=TYPE_NAMES,
        curation=COHORT.get_config_path("curation"),
    script:
        "../../scripts/cut_tree.py"


rule count:
    """Count the cells per sample and cluster, at every depth."""
    input:
        get_input_files(CLUSTER_FILES),
        model="<results>/model.npz",
    output:
        counts="<results>/tables/counts.tsv",
        clusters="<results>/tables/clusters.tsv",
    log:
        "<results>/logs/count.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        source=CLUSTER_FILES,
    script:
        "../../scripts/count.py"
