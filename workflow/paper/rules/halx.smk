rule paper_toy_scores:
    """Many clusterings of scikit-learn's toy sets, with their accuracy and F1."""
    output:
        output_path="results/paper/work/toys.tsv",
    log:
        "results/paper/logs/toy_scores.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        point_count=PAPER_SETTINGS["toy_cells"],
        stride=PAPER_SETTINGS["toy_stride"],
        seed=config["seed"],
    script:
        "../scripts/toy_scores.py"


rule paper_toy_figures:
    """Figs 1, 2 and S4."""
    input:
        scores=rules.paper_toy_scores.output.output_path,
    output:
        fig1=directory("results/paper/halx_fig1"),
        fig2=directory("results/paper/halx_fig2"),
        s4=directory("results/paper/halx_s4"),
    log:
        "results/paper/logs/toy_figures.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        point_count=PAPER_SETTINGS["toy_cells"],
        seed=config["seed"],
    script:
        "../scripts/toy_figures.py"


rule paper_overview:
    """A small fit whose every stage can be shown."""
    output:
        output_path="results/paper/work/overview_{settings}.npz",
    log:
        "results/paper/logs/overview_{settings}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        cell_count=PAPER_SETTINGS["overview_cells"],
        settings=lambda wildcards: HALX_SETTINGS[wildcards.settings],
        seed=config["seed"],
    script:
        "../scripts/overview.py"


rule paper_overview_figures:
    """Figs 3 and 4."""
    input:
        fits=expand("results/paper/work/overview_{settings}.npz", settings=HALX_SETTINGS),
    output:
        fig3=directory("results/paper/halx_fig3"),
        fig4=directory("results/paper/halx_fig4"),
    log:
        "results/paper/logs/overview_figures.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        settings_names=list(HALX_SETTINGS),
    script:
        "../scripts/overview_figures.py"


rule paper_embeddings:
    """The same simulated cells, clustered through t-SNE and through UMAP."""
    output:
        output_path="results/paper/work/embeddings.npz",
    log:
        "results/paper/logs/embeddings.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        cell_count=PAPER_SETTINGS["gaussian_cells"],
        settings=HALX_SETTINGS,
        seed=config["seed"],
    script:
        "../scripts/embeddings.py"


rule paper_embedding_figure:
    """Fig S5."""
    input:
        fits=rules.paper_embeddings.output.output_path,
    output:
        output_directory=directory("results/paper/halx_s5"),
    log:
        "results/paper/logs/embedding_figure.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    script:
        "../scripts/embedding_figure.py"


rule paper_runtime:
    """HAL-x's time to fit and label, at each number of cells."""
    output:
        output_path=r"results/paper/{series,work/runtime_\w+}.tsv",
    log:
        "results/paper/logs/{series}.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(3000),
        runtime=minutes(60),
    params:
        series=lambda wildcards: TIMED_SERIES[wildcards.series],
        limits=PAPER_SETTINGS["runtime"],
        seed=config["seed"],
    script:
        "../scripts/runtime.py"


use rule paper_runtime as paper_peer_runtime with:
    output:
        output_path=update(r"results/paper/{series,peers/runtime_\w+}.tsv"),
    conda:
        "../../../envs/peers.yaml"
    resources:
        mem_mb=memory(9000),
        runtime=minutes(240),


RUNTIMES = {
    series.label: get_available_path(f"results/paper/{stem}.tsv") for stem, series in TIMED_SERIES.items()
}


rule paper_runtime_figure:
    """Fig 5."""
    input:
        list_input_paths(RUNTIMES),
    output:
        output_directory=directory("results/paper/halx_fig5"),
    log:
        "results/paper/logs/runtime_figure.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        series=RUNTIMES,
        limits=PAPER_SETTINGS["runtime"],
        settings=PAPER_SETTINGS["halx"],
    script:
        "../scripts/runtime_figure.py"


ACCURACY_COLUMNS = tuple(build_levine_column(name, include_peers=True) for name in LEVINE_SETS)


rule paper_accuracy:
    """Table 1: mean F1 on the Levine sets."""
    input:
        list_input_paths(ACCURACY_COLUMNS),
    output:
        output_directory=directory("results/paper/halx_table1"),
    log:
        "results/paper/logs/accuracy.log",
    conda:
        "../../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(10),
    params:
        columns=ACCURACY_COLUMNS,
        settings=PAPER_SETTINGS["halx"],
    script:
        "../scripts/accuracy.py"


if "lupus" in STUDIES:
    LUPUS_RUNS = {
        key: LupusRun(
            **get_cohort_paths(
                f"lupus_{key}",
                embedding_sample="work/atlas.npz",
                model="model.npz",
                populations="work/halx/populations.json",
                leaf_counts="work/halx/leaf_counts.npz",
                auc="tables/auc.tsv",
                drivers="figures/drivers.png",
            ),
            settings=settings,
        )
        for key, settings in HALX_SETTINGS.items()
    }
    LUPUS_SAMPLE = STUDIES["lupus"].samples[0]

    rule paper_lupus_findings:
        """Fig 6."""
        input:
            list_input_paths(LUPUS_RUNS),
        output:
            output_directory=directory("results/paper/halx_fig6"),
        log:
            "results/paper/logs/lupus_findings.log",
        conda:
            "../../../envs/halx.yaml"
        resources:
            mem_mb=memory(1200),
            runtime=minutes(10),
        params:
            runs=LUPUS_RUNS,
            data_label=lambda _: DATA_SETS["lupus"].label,
        script:
            "../scripts/lupus_findings.py"

    rule paper_lupus_pregates:
        """Fig S2."""
        input:
            list_input_paths(
                LUPUS_SAMPLE.file if DATA_SETS["lupus"].user_cohort else LUPUS_SAMPLE.file.parent
            ),
        output:
            output_directory=directory("results/paper/halx_s2"),
        log:
            "results/paper/logs/lupus_pregates.log",
        conda:
            "../../../envs/halx.yaml"
        resources:
            mem_mb=memory(1200),
            runtime=minutes(10),
        params:
            sample=LUPUS_SAMPLE,
            preparation=STUDIES["lupus"].preparation,
            data_label=lambda _: DATA_SETS["lupus"].label,
        script:
            "../scripts/lupus_pregates.py"
