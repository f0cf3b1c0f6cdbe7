from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/hal.smk"


for source_rule_file in sorted((WORKFLOW_ROOT / "workflow" / "rules" / "sources").glob("*.smk")):

    include: f"workflow/rules/sources/{source_rule_file.name}"


include: "workflow/rules/populations.smk"
include: "workflow/rules/findings.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/quality.smk"
include: "workflow/rules/figure_files.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/export.smk"
include: "workflow/rules/sorting.smk"


rule all:
    """Make every output that the config's inputs allow. <results> is results/<name>."""
    default_target: not IS_MODULE
    input:
        branch(
            bool(COHORT.samples),
            then=[
                "<results>/report.html",
                "<results>/model.npz",
                "<results>/tables/counts.tsv",
                "<results>/tables/medians.tsv",
                "<results>/tables/events.tsv",
                "<results>/tables/embedding.tsv",
                "<results>/tables/sample_quality.tsv",
                "<results>/tables/doubts.tsv",
                "<results>/figures/samples.png",
                "<results>/figures/hierarchy.png",
                "<results>/figures/abundance.png",
            ],
        ),
        branch(COHORT.fits_alignment, then="<results>/figures/alignment.png"),
        SOURCE_TARGETS,
        branch(
            bool(NAMED),
            then=["<results>/tables/population_counts.tsv", "<results>/tables/population_medians.tsv"],
        ),
        branch(
            HAS_COMPARISON,
            then=[
                "<results>/tables/findings.tsv",
                "<results>/tables/predictions.tsv",
                "<results>/tables/auc.tsv",
                "<results>/tables/abundance.tsv",
                "<results>/tables/state.tsv",
                "<results>/figures/auc.png",
            ],
        ),
        branch(HAS_BATCHES, then="<results>/tables/batches.tsv"),
        branch(HAS_LABELS, then="<results>/tables/scores.tsv"),
        branch(
            HAS_VARIABILITY, then=["<results>/tables/variability.tsv", "<results>/figures/variability.png"]
        ),
        branch(bool(SORTING_REQUESTS), then="<results>/tables/sorting.tsv"),
        branch("fcs" in config["export"], then="<results>/export/fcs"),
        branch("anndata" in config["export"], then="<results>/export/cells.h5ad"),


rule counts:
    """Run only HAL-x, up to the counts at every depth."""
    input:
        "<results>/tables/counts.tsv",


if not (IS_MODULE or IS_PAPER_COHORT) and has_paper_target(sys.argv):

    include: "workflow/paper/Snakefile"

elif not IS_PAPER_COHORT:
    register_studies(workflow, [Study(COHORT.output_directory, rules.all.input, COHORT, CONFIG_PATH)])
