from halx.cohort.sorting_requests import parse_sorting_requests

with exit_on_user_error():
    SORTING_REQUESTS = parse_sorting_requests(
        config.get("sorting", ()), COHORT.get_markers("type"), COHORT.get_markers("state")
    )
# A cell sorter applies the gates to values that are not aligned.
UNALIGNED_CELLS = COHORT.get_cell_files("type", "state", aligned=False)
SORTABLE_FILES = get_source_files(COHORT.get_methods(shared=True))


rule sorting_gates:
    """Find the few two-marker gates that best isolate each population that the config names."""
    input:
        get_input_files(SORTABLE_FILES),
        get_input_files(UNALIGNED_CELLS),
    output:
        output_directory=report(
            directory("<results>/sorting"),
            patterns=["{population}.png"],
            caption="../report/sorting.rst",
            category="Sorting",
        ),
        score_table="<results>/tables/sorting.tsv",
        count_table="<results>/tables/sorting_counts.tsv",
    log:
        "<results>/logs/sorting_gates.log",
    conda:
        "../../envs/halx.yaml"
    resources:
        mem_mb=memory(1000, per_gb=200),
        runtime=minutes(10 + len(SORTING_REQUESTS), per_gb=1 + len(SORTING_REQUESTS)),
    params:
        cells=UNALIGNED_CELLS,
        requests=SORTING_REQUESTS,
        sources=SORTABLE_FILES,
        seed=config["seed"],
        simulated=COHORT.is_simulated,
    script:
        "../scripts/sorting_gates.py"
