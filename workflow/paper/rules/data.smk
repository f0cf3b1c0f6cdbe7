rule paper_download:
    """Fetch a public file and verify it."""
    output:
        file=update("results/paper/downloads/{file}"),
    log:
        "results/paper/logs/downloads/{file}.log",
    localrule: True  # compute nodes often have no network
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(300),
        runtime=minutes(30),
    params:
        checksum=lambda wildcards: get_pinned_file(wildcards.file, None)["checksum"],
    script:
        "../scripts/download.py"


rule paper_select_cells:
    """A Levine file's markers and labels, for all its cells or for the gated ones."""
    input:
        input_path=lambda wildcards: str(LEVINE_SETS[wildcards.cells].data_set.samples[0].file),
    output:
        output_path="results/paper/data/{cells}.fcs",
    log:
        "results/paper/logs/select_cells/{cells}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        entry=lambda wildcards: LEVINE_SETS[wildcards.cells].data_set.entry,
        is_gated=lambda wildcards: LEVINE_SETS[wildcards.cells].is_gated,
        max_cells=PAPER_SETTINGS.get("max_cells"),
        seed=config["seed"],
    script:
        "../scripts/select_cells.py"


rule paper_matrices:
    """Transformed cells and their labels as arrays, for what runs outside the cohort's rules."""
    input:
        lambda wildcards: list_input_paths(MATRICES[wildcards.cells][1]),
    output:
        output_path="results/paper/data/{cells}.npz",
    log:
        "results/paper/logs/matrices/{cells}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        samples=lambda wildcards: MATRICES[wildcards.cells][1],
        preparation=lambda wildcards: MATRICES[wildcards.cells][0].preparation,
    script:
        "../scripts/matrices.py"


rule paper_peer_labels:
    """Another tool's clusters. A repeat that fails, as it does without the peers' environment, keeps the old ones."""
    input:
        matrices="results/paper/data/{cells}.npz",
    output:
        output_path=update("results/paper/peers/{cells}_{peer}.npz"),
    log:
        "results/paper/logs/peers/{cells}_{peer}.log",
    conda:
        "../../../envs/peers.yaml"
    resources:
        mem_mb=memory(9000),
        runtime=minutes(240),
    params:
        method="{peer}",
        variants=lambda wildcards: (
            HIPC_FLOWSOM if wildcards.cells == "hipc" else PEER_VARIANTS[wildcards.peer]
        ),
        seed=config["seed"],
    script:
        "../scripts/peer_labels.py"
