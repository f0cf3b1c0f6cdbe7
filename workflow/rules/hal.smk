rule downsample:
    """Subsample the training cells of HAL-x, equally from each file."""
    input:
        get_input_files(TYPE_CELLS),
    output:
        downsample="<results>/work/downsample.npz",
    log:
        "<results>/logs/downsample.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=1),
    params:
        cells=TYPE_CELLS,
        total=config["downsample"]["cells"],
        seed=config["seed"],
    script:
        "../scripts/downsample.py"


rule zscore:
    """Estimate each marker's centre and scale over the cohort."""
    input:
        ingested=expand("<results>/work/ingest/shard{shard}.npz", shard=SHARDS.shard_indices),
        downsample=rules.downsample.output.downsample,
    output:
        scaling="<results>/work/scaling.npz",
    log:
        "<results>/logs/zscore.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600),
        runtime=minutes(5),
    params:
        aligned=COHORT.fits_alignment,
        method=config["scaling"],
    script:
        "../scripts/zscore.py"


rule embed:
    """Embed the downsample in two dimensions."""
    input:
        downsample=rules.downsample.output.downsample,
        scaling=rules.zscore.output.scaling,
    output:
        embedding="<results>/work/embedding.npz",
    log:
        "<results>/logs/embed.log",
    conda:
        "../../envs/halx.yaml"
    threads: limit_threads(8)
    resources:
        mem_mb=memory(1500),
        runtime=minutes(30),
    params:
        settings=config["embedding"],
        seed=config["seed"],
    script:
        "../scripts/embed.py"


if "model" not in config:

    rule train:
        """Find the pure clusters, and link them into a tree of classifiers."""
        input:
            get_input_files([TYPE_CELLS.alignment, COHORT.pregate_fit]),
            downsample=rules.downsample.output.downsample,
            scaling=rules.zscore.output.scaling,
            embedding=rules.embed.output.embedding,
        output:
            model="<results>/model.npz",
        log:
            "<results>/logs/train.log",
        conda:
            "../../envs/halx.yaml"
        threads: limit_threads(8)
        resources:
            mem_mb=memory(1500),
            runtime=minutes(30),
        params:
            preparation=TYPE_CELLS.preparation,
            alignment=TYPE_CELLS.alignment,
            pregate_fit=COHORT.pregate_fit,
            settings=config["linkage"],
            seed=config["seed"],
        script:
            "../scripts/train.py"

elif COHORT.get_config_path("model").resolve() != (COHORT.output_directory / "model.npz").resolve():

    rule use_model:
        """Copy the config's saved model into the results."""
        input:
            get_input_files(COHORT.get_config_path("model")),
        output:
            model="<results>/model.npz",
        log:
            "<results>/logs/use_model.log",
        conda:
            "../../envs/halx.yaml"
        resources:
            mem_mb=memory(300),
            runtime=minutes(5),
        params:
            saved=COHORT.get_config_path("model"),
        script:
            "../scripts/use_model.py"
