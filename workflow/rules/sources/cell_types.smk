from halx.populations.sources.cell_types import build_cell_type_plan

CELL_TYPE_PLAN = build_cell_type_plan(COHORT)
CELL_TYPE_TRUTH = get_files_of_source(CELL_TYPE_PLAN.truth_method) if CELL_TYPE_PLAN.truth_method else None

if "cell_types" in METHODS:
    SOURCE_TARGETS.append("<results>/tables/cell_types.tsv")


rule fit_types:
    """Fit the cell types to the cohort, from their marker logic or from labelled cells."""
    input:
        get_input_files(TYPE_CELLS),
        get_input_files(CELL_TYPE_TRUTH),
    output:
        types="<results>/cell_types.npz",
        populations="<results>/work/cell_types/populations.json",
        evidence="<results>/tables/cell_types.tsv",
    log:
        "<results>/logs/fit_types.log",
    priority: 20
    conda:
        "../../../envs/halx.yaml"
    threads: 1 if CELL_TYPE_PLAN.definitions else limit_threads(4)
    resources:
        mem_mb=memory(1500),
        runtime=minutes(20),
    params:
        cells=TYPE_CELLS,
        plan=CELL_TYPE_PLAN,
        truth=CELL_TYPE_TRUTH,
        seed=config["seed"],
    script:
        "../../scripts/fit_types.py"


rule apply_types:
    """Assign every event of a shard its type."""
    input:
        get_input_files(TYPE_CELLS.select_shard),
        types=rules.fit_types.output.types,
    output:
        shard=temp(directory("<results>/work/cell_types/shard{shard}")),
    log:
        "<results>/logs/apply_types/shard{shard}.log",
    conda:
        "../../../envs/halx.yaml"
    threads: SHARDS.get_thread_count
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=10),
    params:
        cells=TYPE_CELLS.select_shard,
    script:
        "../../scripts/apply_types.py"


rule name_clusters:
    """Name each cluster by its type, and by the markers that distinguish it from that type's other cells."""
    input:
        downsample=rules.downsample.output.downsample,
        model="<results>/model.npz",
        types=rules.fit_types.output.types,
    output:
        names="<results>/work/halx/names.json",
    log:
        "<results>/logs/name_clusters.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(5, per_gb=1),
    params:
        seed=config["seed"],
    script:
        "../../scripts/name_clusters.py"
