"""Select and validate the reference samples of batch alignment, before any job runs."""

from collections import Counter
from collections.abc import Mapping

from halx.errors import HalxError, format_suggestions
from halx.io.user_tables import normalise_column_name
from halx.pipeline.planning.cohort import Cohort

ALL_SAMPLES = ["all"]
MAX_FRACTION_DIFFERENCE = 0.15  # between a level's fraction of one batch's references, and of all references


def get_reference_samples(cohort: Cohort) -> tuple[str, ...]:
    """Return the names of the samples in the `alignment.references` of `cohort`."""
    references = cohort.config["alignment"]["references"]
    return tuple(cohort.event_sources if references == ALL_SAMPLES else sorted(set(references)))


def validate_alignment(cohort: Cohort) -> None:
    """Raise HalxError if a batch of `cohort` cannot be aligned, or its references confound batch with biology."""
    config = cohort.config
    batches = cohort.get_column("batch")
    saved_alignment = cohort.saved_alignment
    if not cohort.fits_alignment and not saved_alignment:
        return
    if "model" in config and not saved_alignment:
        raise HalxError(f'{config["model"]} was trained on cells that were not aligned. Remove "alignment".')
    if not batches:
        raise HalxError(
            'Alignment needs a "batch" column in the sample sheet. Add it, naming each file\'s batch.'
        )
    if saved_alignment and not cohort.fits_alignment:
        if unknown_batches := sorted(set(batches.values()) - set(saved_alignment["batches"])):
            raise HalxError(
                f"{config['model']} has no alignment for batch {', '.join(unknown_batches)}. "
                "Set alignment.references, to fit this cohort's batches to the model's."
            )
        return
    references = get_reference_samples(cohort)
    for sample in references:
        if sample not in batches:
            raise HalxError(
                f'alignment.references: there is no sample "{sample}".{format_suggestions(sample, batches)}'
            )
    if missing_batches := sorted(set(batches.values()) - {batches[sample] for sample in references}):
        raise HalxError(
            f"alignment.references: no sample is from batch {', '.join(missing_batches)}. Name one of each."
        )
    # A comparison without a control level is of a numeric column, which has no levels to balance.
    compared_columns = [comparison["column"] for comparison in cohort.comparisons if "control" in comparison]
    stratum_columns = [comparison["within"] for comparison in cohort.comparisons if "within" in comparison]
    for column in dict.fromkeys(["group", *compared_columns, *stratum_columns]):
        levels = cohort.get_column(normalise_column_name(column))
        _validate_balance(
            {sample: levels[sample] for sample in references if sample in levels}, batches, column
        )


def _validate_balance(levels: Mapping[str, str], batches: Mapping[str, str], column: str) -> None:
    """Raise HalxError if the references' `levels` of `column` are unbalanced over `batches`. Both are by sample."""
    level_counts = Counter(levels.values())
    batch_sizes = Counter(batches[sample] for sample in levels)
    joint_counts = Counter((batches[sample], level) for sample, level in levels.items())
    for batch, batch_size in sorted(batch_sizes.items()):
        for level, level_count in sorted(level_counts.items()):
            joint_count = joint_counts[batch, level]
            if abs(joint_count / batch_size - level_count / len(levels)) > MAX_FRACTION_DIFFERENCE:
                raise HalxError(
                    f'alignment.references: {column} "{level}" is {joint_count} of the {batch_size} '
                    f'references in batch "{batch}", but {level_count} of {len(levels)} in all. Aligning them would '
                    f"remove real differences too. Name references that have the same {column} in every batch."
                )
