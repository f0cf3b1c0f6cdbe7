import sys
from pathlib import Path

# The checkout's package comes first, so that the workflow runs where halx is not installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parents[1]))

from halx.errors import exit_on_user_error
from halx.locations import PACKAGE_DIRECTORY, WORKFLOW_ROOT
from halx.pipeline.job_graph import list_input_paths
from halx.pipeline.snakemake_adapter import (
    get_config_path,
    has_paper_target,
    register_studies,
)
from halx.cohort.config import load_config, redact_paths
from halx.pipeline.legacy import keep_curated_model
from halx.pipeline.planning.alignment import get_reference_samples
from halx.pipeline.planning.loading import load_cohort
from halx.pipeline.study import Study
from halx.populations.source_files import CLUSTER_METHOD, ProfiledSourceFiles, SourceFiles
from halx.populations.sources.registry import build_config_schema, load_source_definitions

CONFIG_SCHEMA = build_config_schema()
MAIN_SNAKEFILE = Path(workflow.main_snakefile)
IS_MODULE = MAIN_SNAKEFILE.resolve() != (WORKFLOW_ROOT / "Snakefile").resolve()
# The papers' rules pass cohorts whose files are yet to be downloaded, and register those studies themselves.
COHORT = config.pop("cohort", None)
IS_PAPER_COHORT = COHORT is not None
if not IS_PAPER_COHORT:
    with exit_on_user_error():
        if IS_MODULE:
            CONFIG_PATH = MAIN_SNAKEFILE
            config = load_config([], config, CONFIG_SCHEMA)
        else:
            config_paths = list(workflow.config_settings.configfiles)
            overrides = workflow.config_settings.config
            if (not config_paths or set(config) == {"paper"}) and "samples" not in overrides:
                config_paths.insert(0, WORKFLOW_ROOT / "config" / "config.yaml")
            CONFIG_PATH = get_config_path(config_paths)
            config.clear()
            config.update(load_config(config_paths, overrides, CONFIG_SCHEMA))
        keep_curated_model(config, warn=workflow.is_main_process)
        COHORT = load_cohort(config, validate=workflow.is_main_process)

SHARDS = COHORT.shards
memory = SHARDS.build_memory_resource
minutes = SHARDS.build_runtime_resource

# A change to a state marker reruns only the rules that read ALL_CELLS.
TYPE_CELLS = COHORT.get_cell_files("type")
ALL_CELLS = COHORT.get_cell_files("type", "state")

# The cohort's sources of populations, selected by the traits in halx/populations/sources/registry.py.
SOURCE_DEFINITIONS = {definition.source.method: definition for definition in load_source_definitions()}
METHODS = COHORT.get_methods()
SCORED = COHORT.get_methods(truth=False, overlapping=False)
COMPARED = COHORT.get_methods(tested=True, shared=True)
NAMED = COHORT.get_methods(named=True)
PREDICTING = [method for method in COMPARED if SOURCE_DEFINITIONS[method].predict]
TRUTH, SCORED_SAMPLES = COHORT.ground_truth
VARYING = COHORT.get_sources(shared=True) if COHORT.get_subjects_and_centres() else ()
CLUSTER_FILES = SourceFiles.from_results(COHORT.output_directory, CLUSTER_METHOD)
# A source's rule file appends the tables and figures that only it makes, and `rule all` requests them.
SOURCE_TARGETS = []

HAS_COMPARISON = "comparison" in config
HAS_BATCHES = len(set(COHORT.get_column("batch").values())) > 1
HAS_LABELS = bool(SCORED_SAMPLES)
HAS_TYPES = "cell_types" in config
HAS_PREGATES = bool(COHORT.preparation.pregates)
HAS_VARIABILITY = bool(VARYING or COHORT.get_config_path("variability", "counts"))
IS_GATED = config["gating"]["enabled"]


pathvars:
    results=str(COHORT.output_directory),


wildcard_constraints:
    method=r"\w+",
    shard=r"\d+",


def get_input_files(parameter):
    """Return the files that `parameter` names, as inputs. A simulated study's FCS files are one directory output."""
    if callable(parameter):
        return lambda wildcards: get_input_files(parameter(wildcards))
    paths = list_input_paths(parameter)
    if "simulation" not in config:
        return paths
    return list(dict.fromkeys(str(Path(path).parent) if path.endswith(".fcs") else path for path in paths))


def get_files_of_source(method):
    """Return the `SourceFiles` of the source `method`, as a parameter."""
    return SourceFiles.from_results(COHORT.output_directory, method)


def get_source_files(methods):
    """Return the `SourceFiles` of each of `methods`, as a parameter."""
    return tuple(map(get_files_of_source, methods))


def get_profiled_source_files(methods):
    """Return the `ProfiledSourceFiles` of each of `methods`, as a parameter."""
    return tuple(map(ProfiledSourceFiles.from_source, get_source_files(methods)))


def limit_threads(max_threads):
    """Return a rule's `threads`: `max_threads`, but at most half of a local run's cores, so that it need not wait."""

    def get_threads(wildcards):
        cores = workflow.is_main_process and workflow.local_exec and workflow.resource_settings.cores
        return max(1, min(max_threads, cores // 2)) if cores else max_threads

    return get_threads


def get_table_paths(names):
    """Return the paths of the result tables called `names`, by name, as a parameter."""
    return {name: COHORT.output_directory / "tables" / f"{name}.tsv" for name in names}


def list_report_tables():
    """Return the names of the result tables that this run writes and the report reads."""
    names = ["sample_quality", "doubts", "tree", "events", "pregates"]
    if COHORT.fits_alignment:
        names.append("alignment_by_population")
    if IS_GATED:
        names += ["gate_tree", "gate_counts", "gate_thresholds"]
    if HAS_COMPARISON:
        names += ["design", "design_samples", "abundance", "state", "auc", "drivers"]
        names += ["findings", "nested_findings", "survival_curves"]
        names += ["predictions", "prediction_scores", "prediction_features", "prediction_roc"]
    if HAS_COMPARISON and HAS_PREGATES:
        names.append("pregate_tests")
    if HAS_TYPES:
        names.append("cell_types")
    if HAS_BATCHES:
        names.append("batches")
    if HAS_LABELS:
        names.append("scores_by_depth")
    if HAS_VARIABILITY:
        names.append("variability")
    return names


def get_lab_gate_inputs():
    """Return the report's named inputs for the lab's gates, if the config has any."""
    if "gates" not in config:
        return {}
    return {
        "lab_gates": "<results>/work/gates.json",
        "lab_gate_plots": expand("<results>/work/lab_drawings/shard{shard}.npz", shard=SHARDS.shard_indices),
    }
