if "simulation" in config:

    rule simulate:
        """Write the simulated lupus study as FCS files, with its sample sheet and panel."""
        output:
            output_directory=directory(f"results/simulated-data/{config['name']}"),
        log:
            "<results>/logs/simulate.log",
        conda:
            "../../envs/halx.yaml"
        threads: 4
        resources:
            mem_mb=memory(1000),
            runtime=minutes(10, per_gb=2),
        params:
            settings=config["simulation"],
            seed=config["seed"],
        script:
            "../scripts/simulate.py"


if COHORT.gate_file:

    rule parse_gates:
        """Read the lab's workspace or Gating-ML file, and check its gates against each sample's events."""
        input:
            get_input_files(COHORT.get_config_path("gates")),
            get_input_files(COHORT.event_sources),
        output:
            gates="<results>/work/gates.json",
        log:
            "<results>/logs/parse_gates.log",
        conda:
            "../../envs/halx.yaml"
        threads: 4
        resources:
            mem_mb=memory(1000),
            runtime=minutes(5, per_gb=2),
        params:
            source=COHORT.get_config_path("gates"),
            files=COHORT.event_sources,
            pregate_names=COHORT.preparation.lab_pregate_names,
        script:
            "../scripts/parse_gates.py"


rule fit_pregates:
    """Fit each automatic pre-gate to the cohort: whether it has a population to remove, and its bounds."""
    input:
        get_input_files(COHORT.get_raw_cell_files("type")),
    output:
        fit="<results>/work/pregates.json",
    log:
        "<results>/logs/fit_pregates.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600),
        runtime=minutes(5),
    params:
        raw_cells=COHORT.get_raw_cell_files("type"),
    script:
        "../scripts/fit_pregates.py"


rule ingest:
    """Read a shard of files: apply the pre-gates, validate the type markers and store their moments."""
    input:
        get_input_files(COHORT.get_raw_cell_files("type").select_shard),
        get_input_files([COHORT.pregate_fit, COHORT.lab_pregates_path]),
    output:
        ingested="<results>/work/ingest/shard{shard}.npz",
        gate_plots="<results>/work/drawings/shard{shard}.npz",
    log:
        "<results>/logs/ingest/shard{shard}.log",
    conda:
        "../../envs/halx.yaml"
    threads: SHARDS.get_thread_count
    resources:
        mem_mb=memory(500, per_gb=200),
        runtime=minutes(5, per_gb=2),
    params:
        raw_cells=COHORT.get_raw_cell_files("type").select_shard,
        fit=COHORT.pregate_fit,
        gates=COHORT.lab_pregates_path,
    script:
        "../scripts/ingest.py"


# State markers are validated in a separate job, so that a change to one of them does not retrain the model.
use rule ingest as ingest_state with:
    input:
        get_input_files(COHORT.get_raw_cell_files("state").select_shard),
    output:
        ingested="<results>/work/ingest_state/shard{shard}.npz",
    log:
        "<results>/logs/ingest_state/shard{shard}.log",
    params:
        raw_cells=COHORT.get_raw_cell_files("state").select_shard,
        fit=None,
        gates=None,


rule align:
    """Align each batch to the batches' mean within coarse populations, and tabulate quantiles before and after."""
    input:
        get_input_files(COHORT.get_cell_files("type", "state", aligned=False)),
        get_input_files(COHORT.get_config_path("model")),
    output:
        alignment="<results>/work/alignment.json",
        table="<results>/tables/alignment.tsv",
        by_population="<results>/tables/alignment_by_population.tsv",
    log:
        "<results>/logs/align.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(600, per_gb=200),
        runtime=minutes(5, per_gb=1),
    params:
        cells=COHORT.get_cell_files("type", "state", aligned=False),
        model=COHORT.get_config_path("model"),
        sample_batches=COHORT.get_column("batch"),
        references=get_reference_samples(COHORT),
        cells_per_batch=config["alignment"]["cells"],
        seed=config["seed"],
    script:
        "../scripts/align.py"
