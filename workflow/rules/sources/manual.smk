rule manual_gates:
    """Convert the manual labels to populations."""
    input:
        get_input_files(COHORT.get_cell_files("type", aligned=False)),
        get_input_files(COHORT.get_label_sources()),
    output:
        labels=directory("<results>/labels/manual"),
        populations="<results>/work/manual/populations.json",
        leaf_counts="<results>/work/manual/leaf_counts.npz",
    log:
        "<results>/logs/manual_gates.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(500, per_gb=300),
        runtime=minutes(5, per_gb=1),
    params:
        cells=COHORT.get_cell_files("type", aligned=False),
        labelled_samples=COHORT.get_label_sources(),
        names_by_label=COHORT.get_label_names(),
    script:
        "../../scripts/manual_gates.py"
