# The questions that the HAL-x paper's reviewers left open.
GATED_COLUMNS = tuple(
    build_levine_column(name, include_peers=False) for name, levine in LEVINE_SETS.items() if levine.is_gated
)
GATED_MATRICES = {column["title"]: column["matrices"] for column in GATED_COLUMNS}


rule paper_depth:
    """Mean F1 along the cv-score."""
    input:
        list_input_paths(GATED_COLUMNS),
    output:
        output_directory=directory("results/paper/advice_depth"),
    log:
        "results/paper/logs/depth.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        columns=GATED_COLUMNS,
        settings=PAPER_SETTINGS["halx"],
    script:
        "../scripts/depth.py"


rule paper_downsamples:
    """Fits at each size of downsample."""
    input:
        list_input_paths(GATED_MATRICES),
    output:
        output_path="results/paper/work/downsamples.tsv",
    log:
        "results/paper/logs/downsamples.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        matrices=GATED_MATRICES,
        seeds=[config["seed"] + offset for offset in range(PAPER_SETTINGS["advice"]["seeds"])],
        sizes=PAPER_SETTINGS["advice"]["downsamples"],
    script:
        "../scripts/downsamples.py"


rule paper_variants:
    """Fits with each embedding, scaling and classifier."""
    input:
        list_input_paths(GATED_MATRICES),
    output:
        output_path="results/paper/work/variants.tsv",
    log:
        "results/paper/logs/variants.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        matrices=GATED_MATRICES,
        seeds=[config["seed"] + offset for offset in range(PAPER_SETTINGS["advice"]["seeds"])],
        downsample_size=PAPER_SETTINGS["advice"]["variant_cells"],
    script:
        "../scripts/variants.py"


rule paper_sweep_figures:
    """The figures of those fits."""
    input:
        by_size=rules.paper_downsamples.output.output_path,
        by_variant=rules.paper_variants.output.output_path,
    output:
        size_directory=directory("results/paper/advice_downsample"),
        variant_directory=directory("results/paper/advice_variants"),
    log:
        "results/paper/logs/sweep_figures.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        data_labels=tuple(column["data_label"] for column in GATED_COLUMNS),
    script:
        "../scripts/sweep_figures.py"


rule paper_folds:
    """Each cluster's AUC with folds by cell and by subject, on true and on shuffled groups."""
    input:
        profiles="results/paper/cohorts/{study}_defaults/work/halx/profiles.npz",
        populations="results/paper/cohorts/{study}_defaults/work/halx/populations.json",
    output:
        output_path="results/paper/work/folds_{study}.tsv",
    log:
        "results/paper/logs/folds_{study}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        sheet=lambda wildcards: STUDIES[wildcards.study].get_sheet_rows(),
        comparison=lambda wildcards: STUDIES[wildcards.study].config["comparison"],
        shuffle_count=PAPER_SETTINGS["advice"]["shuffles"],
        seed=config["seed"],
    script:
        "../scripts/folds.py"


rule paper_folds_figure:
    """Why folds must hold out whole subjects."""
    input:
        tables=expand("results/paper/work/folds_{study}.tsv", study=STUDIES),
    output:
        output_directory=directory("results/paper/advice_folds"),
    log:
        "results/paper/logs/folds_figure.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        data_labels=tuple(DATA_SETS[study].label for study in STUDIES),
    script:
        "../scripts/folds_figure.py"
