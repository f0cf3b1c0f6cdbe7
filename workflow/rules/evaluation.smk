TRUTH_FILES = SourceFiles.from_results(COHORT.output_directory, TRUTH)
VARIABILITY_FILES = get_source_files(source.method for source in VARYING)


rule cluster_auc:
    """Estimate the AUC with which a random forest separates the groups in each population, in held-out subjects."""
    input:
        get_input_files(get_profiled_source_files(COMPARED)),
        state=rules.differential.output.state,
    output:
        auc="<results>/tables/auc.tsv",
        drivers="<results>/tables/drivers.tsv",
    log:
        "<results>/logs/cluster_auc.log",
    conda:
        "../../envs/halx.yaml"
    threads: 4
    resources:
        mem_mb=memory(1200),
        runtime=minutes(20),
    params:
        sources=get_profiled_source_files(COMPARED),
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
        settings=config["auc"],
        seed=config["seed"],
    script:
        "../scripts/cluster_auc.py"


rule predict_subjects:
    """Predict each subject's outcome with a sparse model, by nested cross-validation."""
    input:
        get_input_files(get_profiled_source_files(PREDICTING)),
        model="<results>/model.npz",
    output:
        predictions="<results>/tables/predictions.tsv",
        scores="<results>/tables/prediction_scores.tsv",
        features="<results>/tables/prediction_features.tsv",
        roc="<results>/tables/prediction_roc.tsv",
        predictors="<results>/predictors.json",
    log:
        "<results>/logs/predict_subjects.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1200),
        runtime=minutes(30),
    params:
        sources=get_profiled_source_files(PREDICTING),
        preparation=ALL_CELLS.preparation,
        sheet=COHORT.get_sheet_rows(),
        comparison=config.get("comparison"),
        seed=config["seed"],
    script:
        "../scripts/predict_subjects.py"


rule score:
    """Compute each source's mean F1 and F-measure against the manual labels, or else the lab's gates."""
    input:
        get_input_files(TRUTH_FILES),
        get_input_files(get_source_files(SCORED)),
    output:
        scores="<results>/tables/scores.tsv",
        scores_by_depth="<results>/tables/scores_by_depth.tsv",
    log:
        "<results>/logs/score.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(400, per_gb=200),
        runtime=minutes(5, per_gb=1),
    params:
        truth=TRUTH_FILES,
        sources=get_source_files(SCORED),
        samples=SCORED_SAMPLES,
        strict=bool(COHORT.labelled_samples),
        background=config["scoring"]["background"],
    script:
        "../scripts/score.py"


rule variance_components:
    """Estimate each population's variance between subjects, between centres and within both."""
    input:
        get_input_files(VARIABILITY_FILES),
        get_input_files(COHORT.get_config_path("variability", "counts")),
    output:
        variability="<results>/tables/variability.tsv",
    log:
        "<results>/logs/variance_components.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600),
        runtime=minutes(10),
    params:
        source_files=VARIABILITY_FILES,
        subjects_and_centres=COHORT.get_subjects_and_centres(),
        sources=VARYING,
        count_table=COHORT.get_config_path("variability", "counts"),
    script:
        "../scripts/variance_components.py"
