# The memberships come from the rule apply_gates, and GATING_PLAN from cytometree.smk.


rule phenotypes:
    """Convert the phenotypes to populations, with a leaf for each combination of memberships."""
    input:
        shards=expand("<results>/work/memberships/shard{shard}", shard=SHARDS.shard_indices),
    output:
        labels=directory("<results>/labels/phenotypes"),
        populations="<results>/work/phenotypes/populations.json",
        leaf_counts="<results>/work/phenotypes/leaf_counts.npz",
    log:
        "<results>/logs/phenotypes.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(400, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        plan=GATING_PLAN,
    script:
        "../../scripts/phenotypes.py"
