"""Build and validate the designs of the config's comparisons from the sample sheet. Needs no NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from halx.cohort.config_types import ComparisonConfig
from halx.cohort.sample_sheet import SheetRow
from halx.errors import HalxError, raise_if_problems
from halx.io.user_tables import normalise_column_name
from halx.statistics.comparisons.config_entry import ConfigEntry
from halx.statistics.comparisons.kind import Comparison
from halx.statistics.comparisons.registry import detect_comparison_kind, list_comparison_kinds
from halx.statistics.design.covariates import build_spline_columns, choose_knots, describe_form
from halx.statistics.design.matrix import WHOLE_COHORT_STRATUM, Design, EffectModel, build_indicator_columns
from halx.statistics.design.replicates import Replicates, find_replicates
from halx.statistics.design.sheet_columns import SheetView

type ComparisonConfigs = ComparisonConfig | Sequence[ComparisonConfig] | None


class _Adjustment(NamedTuple):
    """The fields of `Design` that describe its batches and covariates."""

    batch_names: list[str]
    covariates: dict[str, list[list[float]]]
    covariate_forms: dict[str, str]


def list_comparisons(comparison: ComparisonConfigs) -> list[ComparisonConfig]:
    """Return the entries of the config's `comparison`, which is one entry, a list of them or None."""
    return [comparison] if isinstance(comparison, Mapping) else list(comparison or ())


def get_configured_columns(config: ComparisonConfig) -> set[str]:
    """Return the normalised names of the sheet columns that the entry `config` uses explicitly."""
    names = [config.get("column", ""), config.get("within", ""), config.get("subject", "")]
    names += [*config.get("covariates", ()), *config.get("blocks", ())]
    for kind in list_comparison_kinds():
        names += kind.get_column_names(config)
    return set(map(normalise_column_name, names)) - {""}


def build_designs(
    rows: Sequence[SheetRow], comparison: ComparisonConfigs, sheet_name: str = "samples"
) -> list[Design]:
    """Return a design for each comparison and stratum that the config's `comparison` requests.

    `rows` are those of the sample sheet, which error messages call `sheet_name`. Raise HalxError if an entry is
    invalid, is confounded, or has too few subjects in every stratum.
    """
    sheet = SheetView(sheet_name, dict(enumerate(rows)))
    designs: list[Design] = []
    for index, config in enumerate(list_comparisons(comparison)):
        entry = ConfigEntry(index, config, sheet)
        comparisons = _apply_configured_name(detect_comparison_kind(entry).build_comparisons(entry), config)
        compared_rows = {row for requested in comparisons for row in requested.sheet.rows}
        excluded_rows = sorted(set(sheet.rows) - compared_rows)
        for requested in comparisons:
            if any(design.name == requested.name for design in designs):
                raise HalxError(f'comparison: two are called "{requested.name}". Give one a `name`.')
            designs += _build_stratum_designs(requested, entry, excluded_rows)
    return designs


def _apply_configured_name(comparisons: list[Comparison], config: ComparisonConfig) -> list[Comparison]:
    """Rename `comparisons` by the key `name` of `config`. If there are several, it replaces only their prefix."""
    if "name" not in config:
        return comparisons
    if len(comparisons) == 1:
        return [replace(comparisons[0], name=config["name"])]
    return [
        replace(comparison, name=f"{config['name']}: {comparison.name.partition(': ')[2]}")
        for comparison in comparisons
    ]


def _build_stratum_designs(
    comparison: Comparison, entry: ConfigEntry, excluded_rows: list[int]
) -> list[Design]:
    """Return a validated design of `comparison` for each level of the column `within` of `entry`."""
    sheet = comparison.sheet
    within = entry.config.get("within")
    stratum_column = sheet.find_column(within, "within") if within else ""
    _validate_column_roles(comparison, entry.config, stratum_column)
    strata = sheet.get_levels(stratum_column) if stratum_column else [WHOLE_COHORT_STRATUM] * len(sheet.rows)
    designs = []
    for stratum in sorted(set(strata)):
        stratum_sheet = sheet.filter_rows([name == stratum for name in strata])
        design = _build_design(replace(comparison, sheet=stratum_sheet), entry, stratum, excluded_rows)
        _validate_identifiability(design, sheet.name, stratum_column)
        designs.append(design)
    if all(design.describe_unmet_minimum() for design in designs):
        raise HalxError(
            f'{sheet.name}: "{comparison.name}" needs at least {designs[0].describe_unmet_minimum()}. Check the '
            f'"{designs[0].replicates.subject_column}" and "{comparison.column}" columns, or remove the comparison.'
        )
    return designs


def _validate_column_roles(comparison: Comparison, config: ComparisonConfig, stratum_column: str) -> None:
    """Raise HalxError if a compared column is also `stratum_column`, or a covariate or block of `config`."""
    sheet = comparison.sheet
    nuisance_columns = [stratum_column]
    nuisance_columns += [sheet.find_column(name, "covariates") for name in config.get("covariates", ())]
    nuisance_columns += [sheet.find_column(name, "blocks") for name in config.get("blocks", ())]
    raise_if_problems(
        f'comparison: "{column}" is compared, so it cannot be in `within`, `covariates` or `blocks` too.'
        for column in (comparison.column, comparison.secondary_column)
        if column and column in nuisance_columns
    )


def _validate_identifiability(design: Design, sheet_name: str, stratum_column: str) -> None:
    """Raise HalxError if `design` would be fitted although its term is collinear with its covariates."""
    if design.kind.effect_model is EffectModel.PAIRWISE or design.describe_unmet_minimum():
        return
    if confounder := design.find_confounder():
        location = f" in {stratum_column} {design.stratum}" if stratum_column else ""
        raise HalxError(
            f'{sheet_name}: {confounder} is confounded with "{design.column}"{location}: '
            f'no analysis can tell it from the effect in "{design.name}". Compare samples '
            "among which the two vary separately, such as batches that hold both groups."
        )


def _build_design(
    comparison: Comparison, entry: ConfigEntry, stratum: str, excluded_rows: list[int]
) -> Design:
    """Return the design of `comparison`, whose sheet has only the rows of `stratum`."""
    kind = comparison.kind
    outcomes = kind.build_outcomes(comparison)
    replicates = find_replicates(
        comparison.sheet,
        entry.config,
        configured_columns=get_configured_columns(entry.config),
        outcomes=outcomes.group if kind.has_levels else outcomes.term,
        has_visits=kind.has_visits,
    )
    kind.validate_replicates(comparison, outcomes, replicates)
    adjustment = _build_adjustment(comparison.sheet, entry.config, replicates)
    pairwise_designs = [
        _build_design(pair, entry, stratum, excluded_rows)
        for pair in kind.build_pairwise_comparisons(comparison)
    ]
    return Design(
        name=comparison.name,
        config_index=entry.index,
        kind=kind,
        column=comparison.column,
        levels=comparison.levels,
        stratum=stratum,
        sample_rows=list(comparison.sheet.rows),
        term=outcomes.term,
        group=outcomes.group,
        visit=outcomes.visit,
        is_case=outcomes.is_case,
        replicates=replicates,
        batch_names=adjustment.batch_names,
        covariates=adjustment.covariates,
        excluded_rows=excluded_rows,
        predict=bool(entry.config.get("predict") and kind.prediction_metric),
        pairwise_designs=pairwise_designs,
        covariate_forms=adjustment.covariate_forms,
        visit_levels=comparison.secondary_levels if kind.has_visits else (),
    )


def _build_adjustment(sheet: SheetView, config: ComparisonConfig, replicates: Replicates) -> _Adjustment:
    """Return the design matrix columns for the fixed effects of `replicates` and the covariates of `config`."""
    batches = {name: sheet.get_levels(name, reject_na_words=True) for name in replicates.fixed_effect_columns}
    batch_names = [
        ", ".join(levels[index] for levels in batches.values()) for index in range(len(sheet.rows))
    ]
    covariates = {
        name: build_indicator_columns(levels) for name, levels in batches.items() if len(set(levels)) > 1
    }
    requested_columns = [sheet.find_column(name, "covariates") for name in config.get("covariates", ())]
    modelled_columns = (*batches, *replicates.block_columns, replicates.subject_column)
    numbers = {name: sheet.parse_numbers(name) for name in requested_columns if name not in modelled_columns}
    sample_size = len(set(replicates.independent_codes))
    numeric_count = sum(len(set(values or ())) > 2 for values in numbers.values())
    covariate_forms = {}
    for name, values in numbers.items():
        if values is None:
            covariates[name] = build_indicator_columns(sheet.get_levels(name))
        else:
            knots = choose_knots(values, sample_size, max(numeric_count, 1))
            covariates[name] = build_spline_columns(values, knots)
            covariate_forms[name] = describe_form(values, knots)
    return _Adjustment(batch_names, covariates, covariate_forms)
