rule apply_lab_gates:
    """Find the lab's gates that contain each event of a shard."""
    input:
        get_input_files(COHORT.get_cell_files("type", aligned=False).select_shard),
        gates="<results>/work/gates.json",
    output:
        shard=temp(directory("<results>/work/lab_gates/shard{shard}")),
        plots="<results>/work/lab_drawings/shard{shard}.npz",
    log:
        "<results>/logs/apply_lab_gates/shard{shard}.log",
    conda:
        "../../../envs/halx.yaml"
    threads: SHARDS.get_thread_count
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=2),
    params:
        cells=COHORT.get_cell_files("type", aligned=False).select_shard,
    script:
        "../../scripts/apply_lab_gates.py"


rule lab_gates:
    """Convert the lab's gates to populations, with a leaf for each combination of memberships."""
    input:
        shards=expand("<results>/work/lab_gates/shard{shard}", shard=SHARDS.shard_indices),
        gates="<results>/work/gates.json",
    output:
        labels=directory("<results>/labels/gates"),
        populations="<results>/work/gates/populations.json",
        leaf_counts="<results>/work/gates/leaf_counts.npz",
    log:
        "<results>/logs/lab_gates.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(400, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        samples=list(COHORT.event_sources),
    script:
        "../../scripts/lab_gates.py"
