from halx.populations.sources.cytometree import build_gating_plan

GATING_PLAN = build_gating_plan(COHORT)
GATED_CELLS = ALL_CELLS if GATING_PLAN.uses_state_markers else TYPE_CELLS
PHENOTYPE_FILES = get_files_of_source("phenotypes") if GATING_PLAN.phenotypes else None

if "cytometree" in METHODS:
    SOURCE_TARGETS.extend(["<results>/tables/gate_counts.tsv", "<results>/figures/gate_tree.png"])
    if HAS_LABELS:
        SOURCE_TARGETS.append("<results>/figures/gate_hexbins.png")


rule grow_gates:
    """Fit the gating tree to a subsample with equal numbers of cells from each file."""
    input:
        get_input_files(GATED_CELLS),
    output:
        gates="<results>/work/cytometree/gates.npz",
        draw="<results>/work/cytometree/draw.npz",
    log:
        "<results>/logs/grow_gates.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000, per_gb=200),
        runtime=minutes(5, per_gb=1),
    params:
        cells=GATED_CELLS,
        plan=GATING_PLAN,
    script:
        "../../scripts/grow_gates.py"


rule apply_gates:
    """Adapt the thresholds to each sample of a shard, and assign every event its leaf and its phenotypes."""
    input:
        get_input_files(GATED_CELLS.select_shard),
        gates=rules.grow_gates.output.gates,
    output:
        shard=temp(directory("<results>/work/cytometree/shard{shard}")),
        phenotype_shards=branch(
            bool(GATING_PLAN.phenotypes), then=[temp(directory("<results>/work/memberships/shard{shard}"))]
        ),
        sample_gates="<results>/work/thresholds/shard{shard}.npz",
    log:
        "<results>/logs/apply_gates/shard{shard}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000, per_gb=200),
        runtime=minutes(10, per_gb=10),
    params:
        cells=GATED_CELLS.select_shard,
        plan=GATING_PLAN,
    script:
        "../../scripts/apply_gates.py"


rule gate_tables:
    """Count the cells per sample in each leaf and phenotype, and tabulate the tree, its thresholds and its annotation."""
    input:
        get_input_files(PHENOTYPE_FILES),
        gates=rules.grow_gates.output.gates,
        sample_gates=expand("<results>/work/thresholds/shard{shard}.npz", shard=SHARDS.shard_indices),
        leaf_counts="<results>/work/cytometree/leaf_counts.npz",
    output:
        populations="<results>/work/cytometree/populations.json",
        counts="<results>/tables/gate_counts.tsv",
        tree_table="<results>/tables/gate_tree.tsv",
        thresholds="<results>/tables/gate_thresholds.tsv",
        annotation="<results>/tables/gate_annotation.tsv",
    log:
        "<results>/logs/gate_tables.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5),
    params:
        phenotypes=PHENOTYPE_FILES,
    script:
        "../../scripts/gate_tables.py"
