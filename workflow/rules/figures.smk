rule atlas:
    """Gather the embedded cells' leaves and markers, and every cluster's profile."""
    input:
        get_input_files(ALL_CELLS),
        downsample=rules.downsample.output.downsample,
        embedding=rules.embed.output.embedding,
        labels="<results>/labels/halx",
        populations=rules.cut_tree.output.populations,
    output:
        atlas="<results>/work/atlas.npz",
    log:
        "<results>/logs/atlas.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=100),
        runtime=minutes(5, per_gb=1),
    params:
        cells=ALL_CELLS,
    script:
        "../scripts/atlas.py"


rule cluster_figures:
    """The map and the heatmap at every depth and by cell type, the hierarchy, and the markers' maps."""
    input:
        get_input_files([CLUSTER_FILES, TYPE_FILES]),
        **TYPE_FIGURE_TABLES,
        atlas=rules.atlas.output.atlas,
        model="<results>/model.npz",
    output:
        get_figure_files("map_markers", "Clusters"),
        branch(HAS_TYPES, then=get_figure_files("map_cell_types", "Cell types")),
        branch(HAS_TYPES, then=get_figure_files("heatmap_cell_types", "Cell types")),
        "<results>/figures/hierarchy.pdf",
        hierarchy=get_figure_png("hierarchy", "Clusters"),
        embeddings=report(
            directory("<results>/figures/embedding"),
            patterns=["embedding_{depth}.png"],
            caption="../report/embedding.rst",
            category="Clusters",
            labels={"figure": "embedding", "cv-score": "{depth}"},
        ),
        heatmaps=report(
            directory("<results>/figures/heatmap"),
            patterns=["heatmap_{depth}.png"],
            caption="../report/heatmap.rst",
            category="Clusters",
            labels={"figure": "heatmap", "cv-score": "{depth}"},
        ),
    log:
        "<results>/logs/cluster_figures.log",
    priority: 8
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(10),
    params:
        cluster_files=CLUSTER_FILES,
        type_files=TYPE_FILES,
        state_markers=tuple(COHORT.get_markers("state")),
        embedding_name=EMBEDDING_NAME,
        simulated=COHORT.is_simulated,
    script:
        "../scripts/cluster_figures.py"


rule sample_figures:
    """Abundance and composition, the map by group and by batch, and quality control."""
    input:
        get_input_files([CLUSTER_FILES, TYPE_FILES]),
        model="<results>/model.npz",
        embedding="<results>/tables/embedding.tsv",
        events=rules.count_events.output.events,
        pregates=rules.count_events.output.pregates,
        quality=rules.sample_quality.output.table,
        densities=rules.sample_quality.output.densities,
        gate_plots=expand(
            "<results>/work/drawings/shard{shard}.npz", shard=SHARDS.shard_indices if HAS_PREGATES else []
        ),
    output:
        get_figure_files("composition", "Samples"),
        branch(HAS_GROUPS, then=get_figure_files("map_group", "Samples")),
        branch(HAS_BATCHES, then=get_figure_files("map_batch", "Samples")),
        get_figure_files("quality", "Samples", has_table=False),
        get_figure_files("samples", "Samples", has_table=False),
        branch(HAS_PREGATES, then=get_figure_files("pregates", "Samples", has_table=False)),
        "<results>/figures/abundance.pdf",
        "<results>/figures/abundance.tsv",
        abundance=get_figure_png("abundance", "Samples"),
    log:
        "<results>/logs/sample_figures.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(10),
    params:
        cluster_files=CLUSTER_FILES,
        type_files=TYPE_FILES,
        sheet=GROUPING.select_sheet_columns(COHORT.get_sheet_rows()),
        grouping=GROUPING,
        embedding_name=EMBEDDING_NAME,
        simulated=COHORT.is_simulated,
    script:
        "../scripts/sample_figures.py"


rule comparison_figures:
    """Each comparison's box plots, volcano, survival curves, ROC, AUCs and drivers."""
    input:
        get_input_files(get_profiled_source_files(COMPARED)),
        design="<results>/tables/design.tsv",
        design_samples="<results>/tables/design_samples.tsv",
        abundance="<results>/tables/abundance.tsv",
        state="<results>/tables/state.tsv",
        auc="<results>/tables/auc.tsv",
        drivers="<results>/tables/drivers.tsv",
        findings="<results>/tables/findings.tsv",
        nested_findings="<results>/tables/nested_findings.tsv",
        survival_curves="<results>/tables/survival_curves.tsv",
        prediction_scores="<results>/tables/prediction_scores.tsv",
        prediction_roc="<results>/tables/prediction_roc.tsv",
    output:
        get_figure_files("auc", "Findings"),
        get_figure_files("drivers", "Findings"),
        output_directory=report(
            directory("<results>/figures/comparisons"),
            patterns=["{comparison}/{figure}.png"],
            caption="../report/comparison.rst",
            category="Findings",
            labels={"comparison": "{comparison}", "figure": "{figure}"},
        ),
    log:
        "<results>/logs/comparison_figures.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(10),
    params:
        sources=get_profiled_source_files(COMPARED),
        simulated=COHORT.is_simulated,
    script:
        "../scripts/comparison_figures.py"


rule aligned_figure:
    """How far the batches differ in each population and marker, before and after alignment."""
    input:
        table=rules.align.output.by_population,
    output:
        "<results>/figures/alignment.pdf",
        alignment=get_figure_png("alignment", "Samples"),
    log:
        "<results>/logs/aligned_figure.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(10),
    params:
        simulated=COHORT.is_simulated,
    script:
        "../scripts/aligned_figure.py"


rule gate_figures:
    """The gating tree, each gate's mixture, and the leaves' annotation."""
    input:
        gates=rules.grow_gates.output.gates,
        subsample=rules.grow_gates.output.draw,
    output:
        "<results>/figures/gate_tree.pdf",
        "<results>/figures/gate_mixtures.pdf",
        "<results>/figures/gate_annotation.pdf",
        tree=get_figure_png("gate_tree", "Gating"),
        mixtures=get_figure_png("gate_mixtures", "Gating"),
        annotation=get_figure_png("gate_annotation", "Gating"),
    log:
        "<results>/logs/gate_figures.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800),
        runtime=minutes(5),
    params:
        simulated=COHORT.is_simulated,
    script:
        "../scripts/gate_figures.py"


rule gate_agreement:
    """Automatic gates beside manual ones, and the F-measure by centre."""
    input:
        get_input_files(GATED_CELLS),
        get_input_files(get_source_files([TRUTH])),
        gates=rules.grow_gates.output.gates,
        automatic_labels="<results>/labels/cytometree",
        scores=rules.score.output.scores,
    output:
        "<results>/figures/gate_hexbins.pdf",
        "<results>/figures/f_measure.pdf",
        hexbins=get_figure_png("gate_hexbins", "Gating"),
        by_centre=get_figure_png("f_measure", "Gating"),
    log:
        "<results>/logs/gate_agreement.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(800, per_gb=200),
        runtime=minutes(5),
    params:
        cells=GATED_CELLS,
        manual_files=get_source_files([TRUTH])[0],
        samples=SCORED_SAMPLES,
        centres=COHORT.get_column("centre"),
        seed=config["seed"],
        simulated=COHORT.is_simulated,
    script:
        "../scripts/gate_agreement.py"


rule variability_figure:
    """The variance components of each method's populations."""
    input:
        **({"clusters": rules.cut_tree.output.populations} if VARYING else {}),
        variability=rules.variance_components.output.variability,
    output:
        "<results>/figures/variability.pdf",
        figure=get_figure_png("variability", "Variability"),
    log:
        "<results>/logs/variability_figure.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        simulated=COHORT.is_simulated,
    script:
        "../scripts/variability_figure.py"
