FLOWCAP_SETS = tuple(build_flowcap_set(name) for name in FLOWCAP_NAMES if name in AVAILABLE_DATA_SETS)


rule paper_flowcap:
    """Table 2: F-measures on FlowCAP I."""
    input:
        list_input_paths(FLOWCAP_SETS),
    output:
        output_directory=directory("results/paper/cytometree_table2"),
    log:
        "results/paper/logs/flowcap.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        data_sets=FLOWCAP_SETS,
        has_all_sets=len(FLOWCAP_SETS) == len(FLOWCAP_NAMES),
    script:
        "../scripts/flowcap.py"
