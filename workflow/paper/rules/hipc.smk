HIPC_SHEET = {sample.name: sample.columns for sample in DATA_SETS["hipc"].samples}
HIPC_LABELS = {key: COHORTS[f"hipc_{key}"].output_directory / "labels/cytometree" for key in HALX_SETTINGS}
HIPC_COUNTS = {
    key: COHORTS[f"hipc_{key}"].output_directory / "tables/gate_counts.tsv" for key in HALX_SETTINGS
}
EXAMPLE_TREES = {
    key: GatingTreeFiles(
        **get_cohort_paths(
            f"hipc_example_{key}", gates="work/cytometree/gates.npz", subsample="work/cytometree/draw.npz"
        )
    )
    for key in HALX_SETTINGS
}


rule paper_example_figures:
    """Figs 1, 2 and 4: one sample's mixtures, tree and annotation."""
    input:
        list_input_paths(EXAMPLE_TREES),
    output:
        fig1=directory("results/paper/cytometree_fig1"),
        fig2=directory("results/paper/cytometree_fig2"),
        fig4=directory("results/paper/cytometree_fig4"),
    log:
        "results/paper/logs/example_figures.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        trees=EXAMPLE_TREES,
        data_label=EXHIBIT_SUBSETS["cytometree_fig1"].label,
    script:
        "../scripts/example_figures.py"


rule paper_example_table:
    """Table 1: that sample's phenotypes."""
    input:
        list_input_paths(HIPC_COUNTS),
        matrices="results/paper/data/hipc.npz",
    output:
        output_directory=directory("results/paper/cytometree_table1"),
    log:
        "results/paper/logs/example_table.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        counts=HIPC_COUNTS,
        populations=DATA_SETS["hipc"].entry["populations"],
        sample=EXAMPLE_SAMPLE.name,
    script:
        "../scripts/example_table.py"


rule paper_hexbins:
    """Fig 3: its centre's CD4 T cells, by manual and by automatic gates."""
    input:
        list_input_paths(HIPC_LABELS),
        matrices="results/paper/data/hipc.npz",
    output:
        output_directory=directory("results/paper/cytometree_fig3"),
    log:
        "results/paper/logs/hexbins.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        labels=HIPC_LABELS,
        populations=DATA_SETS["hipc"].entry["populations"],
        markers=DATA_SETS["hipc"].entry["markers"],
        sheet={
            name: row
            for name, row in HIPC_SHEET.items()
            if row["centre"] == EXAMPLE_SAMPLE.columns["centre"]
        },
        data_label=EXHIBIT_SUBSETS["cytometree_fig3"].label,
    script:
        "../scripts/hexbins.py"


rule paper_centres:
    """Fig 5: the F-measure by centre."""
    input:
        list_input_paths([HIPC_LABELS, get_available_path("results/paper/peers/hipc_FlowSOM.npz")]),
        matrices="results/paper/data/hipc.npz",
    output:
        output_directory=directory("results/paper/cytometree_fig5"),
    log:
        "results/paper/logs/centres.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        labels=HIPC_LABELS,
        flowsom=get_available_path("results/paper/peers/hipc_FlowSOM.npz"),
        sheet=HIPC_SHEET,
        data_label=DATA_SETS["hipc"].label,
    script:
        "../scripts/centres.py"


rule paper_variability:
    """Fig 6: variance between subjects and between centres."""
    input:
        list_input_paths(HIPC_COUNTS),
        matrices="results/paper/data/hipc.npz",
    output:
        output_directory=directory("results/paper/cytometree_fig6"),
    log:
        "results/paper/logs/variability.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        counts=HIPC_COUNTS,
        populations=DATA_SETS["hipc"].entry["populations"],
        sheet=HIPC_SHEET,
        data_label=DATA_SETS["hipc"].label,
    script:
        "../scripts/variability.py"
