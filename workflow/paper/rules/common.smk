import os

from workflow.paper.cohorts import FLOWCAP_NAMES, select_hipc_example, get_levine_sets, build_paper_cohorts
from workflow.paper.parameters import (
    FlowcapSet,
    GatingTreeFiles,
    LevineColumn,
    LevineRun,
    LupusRun,
    TimedSeries,
)
from workflow.paper.registry import (
    DOWNLOAD_DIRECTORY,
    NOT_RUN,
    PAPER_DIRECTORY,
    RESOURCES_DIRECTORY,
    find_data_sets,
    load_paper_settings,
    get_pinned_file,
)

with exit_on_user_error():
    PAPER_SETTINGS = config["paper"] = load_paper_settings(config)
    DATA_SETS = find_data_sets(PAPER_SETTINGS)
    AVAILABLE_DATA_SETS = {name: data_set for name, data_set in DATA_SETS.items() if data_set.kind != NOT_RUN}
    HALX_SETTINGS = {"paper": PAPER_SETTINGS["halx"], "defaults": {}}
    LEVINE_SETS = get_levine_sets(AVAILABLE_DATA_SETS)
    COHORTS = build_paper_cohorts(AVAILABLE_DATA_SETS, PAPER_SETTINGS, config["seed"])

# The labelled cells that run outside the cohort's rules, by name: their data set, and their samples.
MATRICES = {name: (levine.data_set, (levine.sample,)) for name, levine in LEVINE_SETS.items()}
EXAMPLE_SAMPLE = None
EXHIBIT_SUBSETS = {}  # the data set of each exhibit that uses only part of one
if "hipc" in AVAILABLE_DATA_SETS:
    MATRICES["hipc"] = DATA_SETS["hipc"], tuple(DATA_SETS["hipc"].samples)
    EXAMPLE_SAMPLE, EXHIBIT_SUBSETS = select_hipc_example(DATA_SETS["hipc"])

# Each peer's variants, with their options.
PEER_VARIANTS = {
    "PARC": {"PARC": {}},
    "PhenoGraph": {"PhenoGraph": {}},
    "HDBSCAN": {"HDBSCAN": {}},
    "FlowSOM": {f"FlowSOM, {count} metaclusters": {"metaclusters": count} for count in (20, 40)},
}
if "HALX_ORIGINAL_PYTHON" in os.environ or any(Path("results/paper/peers").glob("*_original.npz")):
    PEER_VARIANTS["original"] = {"The authors' package, cv-score 0.9": {"cv_score": 0.9}}
HIPC_FLOWSOM = {"FlowSOM": {"metaclusters": 10}}  # as many as HIPC has manual gates
# Fig 5's series, by the path of their table.
TIMED_SERIES = {
    "work/runtime_paper": TimedSeries(
        "HAL-x, paper's settings", "HAL-x", PAPER_SETTINGS["halx"], is_downsampled=True
    ),
    "work/runtime_defaults": TimedSeries("HAL-x, defaults", "HAL-x", {}),
    "peers/runtime_PARC": TimedSeries("PARC", "PARC", {}),
    "peers/runtime_PhenoGraph": TimedSeries("PhenoGraph", "PhenoGraph", {}),
    "peers/runtime_HDBSCAN": TimedSeries("HDBSCAN", "HDBSCAN", {}, is_downsampled=True),
    "peers/runtime_FlowSOM": TimedSeries("FlowSOM", "FlowSOM", {}),
    "peers/runtime_FlowSOM_sampled": TimedSeries(
        "FlowSOM, trained on 100,000", "FlowSOM", {"fit_cells": 100_000}
    ),
}
PEER_RESULTS = [
    *(f"results/paper/{series}.tsv" for series in TIMED_SERIES if series.startswith("peers/")),
    *expand("results/paper/peers/{cells}_{peer}.npz", cells=LEVINE_SETS, peer=PEER_VARIANTS),
    *branch("hipc" in AVAILABLE_DATA_SETS, then=["results/paper/peers/hipc_FlowSOM.npz"]),
]
# The studies with a comparison, and their cohorts.
STUDIES = {name: COHORTS[f"{name}_defaults"] for name in ("lupus", "krieg") if name in AVAILABLE_DATA_SETS}

EXHIBITS = [
    *("halx_fig1", "halx_fig2", "halx_fig3", "halx_fig4", "halx_fig5", "halx_s4", "halx_s5"),
    *branch(bool(LEVINE_SETS), then=["halx_table1", "advice_depth", "advice_downsample", "advice_variants"]),
    *branch("lupus" in STUDIES, then=["halx_fig6"]),
    *branch("lupus" in STUDIES and bool(STUDIES["lupus"].preparation.pregates), then=["halx_s2"]),
    *branch(bool(STUDIES), then=["advice_folds"]),
    *branch(any(name in AVAILABLE_DATA_SETS for name in FLOWCAP_NAMES), then=["cytometree_table2"]),
    *branch("hipc" in AVAILABLE_DATA_SETS, then=[*EXHIBIT_SUBSETS, "cytometree_fig5", "cytometree_fig6"]),
]


def get_available_path(path):
    """Return `path`, or None if it is a peer's result that neither exists nor is requested."""
    path = Path(path)
    is_available = "peers" not in path.parts or "paper_peers" in sys.argv or path.exists()
    return path if is_available else None


def get_cohort_paths(cohort_name, **relative_paths):
    """Return `relative_paths`, resolved against the output directory of the cohort `cohort_name`."""
    return {key: COHORTS[cohort_name].output_directory / path for key, path in relative_paths.items()}


def build_levine_column(name, include_peers):
    """Return Table 1's column for the Levine set `name`, with the peers' results if `include_peers`."""
    levine = LEVINE_SETS[name]
    runs = {}
    for settings_name in HALX_SETTINGS:
        paths = get_cohort_paths(
            f"{name}_{settings_name}",
            scores="tables/scores.tsv",
            model="model.npz",
            manual="labels/manual",
            labels="labels/halx",
        )
        runs[settings_name] = LevineRun(**paths)
    peer_paths = {}
    if include_peers:
        for peer, variants in PEER_VARIANTS.items():
            peer_paths |= dict.fromkeys(
                variants, get_available_path(f"results/paper/peers/{name}_{peer}.npz")
            )
    return LevineColumn(
        title=levine.title,
        data_label=levine.data_set.label,
        sample=levine.sample.name,
        matrices=PAPER_DIRECTORY / "data" / f"{name}.npz",
        runs=runs,
        peers=peer_paths,
    )


def build_flowcap_set(name):
    """Return Table 2's column for the FlowCAP set `name`."""
    default_cohort = COHORTS[f"{name}_defaults"]
    cohorts = {
        f"cytometree, t = {threshold:g}": COHORTS[f"{name}_t{threshold:g}"]
        for threshold in PAPER_SETTINGS["thresholds"]
    }
    cohorts["cytometree, defaults"] = default_cohort
    return FlowcapSet(
        title=DATA_SETS[name].entry["title"],
        data_label=DATA_SETS[name].label,
        samples=[sample.name for sample in default_cohort.labelled_samples],
        manual=default_cohort.output_directory / "labels/manual",
        labels={method: cohort.output_directory / "labels/cytometree" for method, cohort in cohorts.items()},
    )
