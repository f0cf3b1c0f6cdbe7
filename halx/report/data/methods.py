"""The facts of the report's Methods section, from what the run recorded rather than from its config."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from halx.cohort.config_types import EmbeddingConfig
from halx.cohort.panel import Marker
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.plotting.data.sample_groups import SheetRows
from halx.report.data.encoding import JsonObject, ResultTables
from halx.report.render import format_list
from halx.statistics.comparisons.registry import get_comparison_kind
from halx.statistics.design.matrix import FDR_THRESHOLD
from halx.statistics.profiles import MAX_SUMMARY_CELLS, MIN_PROFILE_CELLS

MAX_DESCRIBED_COFACTORS = 3  # with more distinct values, only their range is given
TRANSFORM_TEMPLATES = {
    "arcsinh": "arcsinh with cofactor {cofactor:g}",
    "logicle": "logicle with T = {logicle_t:g} and W = {logicle_w:g}",
    "none": "",
}


def describe_transforms(markers: Sequence[Marker]) -> list[str]:
    """Return a phrase for each transform of `markers`. All but the most frequent transform list their markers."""
    descriptions = [TRANSFORM_TEMPLATES[marker.transform].format_map(asdict(marker)) for marker in markers]
    if not any(descriptions):
        return []
    cofactors = {marker.cofactor for marker in markers if marker.transform == "arcsinh"}
    if len(cofactors) > MAX_DESCRIBED_COFACTORS:
        summary = f"arcsinh with a cofactor for each marker, from {min(cofactors):g} to {max(cofactors):g}"
        descriptions = [summary if text.startswith("arcsinh") else text for text in descriptions]
    most_frequent, *less_frequent = (text for text, _ in Counter(descriptions).most_common())
    phrases = [most_frequent or "none"]
    for description in less_frequent:
        names = [
            marker.name for marker, text in zip(markers, descriptions, strict=True) if text == description
        ]
        phrases.append(f"{format_list(names)}: {description or 'not transformed'}")
    return phrases


def summarise_embedding(sample: EmbeddingSample, settings: EmbeddingConfig, marker_count: int) -> JsonObject:
    """Return the embedding's effective `settings`, as limited by the cells of `sample` and by `marker_count`."""
    max_neighbour_count = sample.embedded_count - 1
    return {
        "drawn": sample.downsample_count,
        "cells": sample.embedded_count,
        "thinned": settings["favour_rare"]
        and sample.downsample_count > sample.embedded_count >= settings["cells"],
        "components": min(settings.get("pca_components") or 0, marker_count),
        "neighbours": min(settings["neighbours"], max_neighbour_count),
        "perplexity": min(settings["perplexity"], max_neighbour_count / 3),
    }


def summarise_comparisons(tables: ResultTables, sheet: SheetRows) -> JsonObject:
    """Return what methods_compared.html states, from the result `tables` and the sample `sheet`."""
    return {
        "comparisons": [
            _summarise_comparison(name, tables, sheet) for name in tables["design"].comparison.unique()
        ],
        "fdr": FDR_THRESHOLD,
        "cells": (MIN_PROFILE_CELLS, MAX_SUMMARY_CELLS),
    }


def _summarise_comparison(name: str, tables: ResultTables, sheet: SheetRows) -> JsonObject:
    """Return the opening sentence, strata, exclusions and further analyses of the comparison `name`."""

    def select_rows(table_name: str) -> pd.DataFrame:
        """Return the rows of the table `table_name` that belong to the comparison `name`."""
        return tables[table_name][tables[table_name].comparison == name]

    designs = select_rows("design")
    design_samples = select_rows("design_samples")
    auc_tests = select_rows("auc")
    is_tested = designs.abundance_test != ""
    design = designs.iloc[0]
    kind = get_comparison_kind(design.kind)
    sentence = kind.labels.methods_sentence.format(
        column=design.column,
        case=design.case,
        control=design.control,
        earlier_visit=design.from_visit,
        later_visit=design.to_visit,
    )
    return {
        "sentence": sentence,
        "is_censored": kind.is_censored,
        "strata": designs[is_tested].to_dict("records"),
        "untested": designs.stratum[~is_tested].tolist(),
        "left_out": sorted({row["sample"] for row in sheet} - set(design_samples["sample"])),
        "separation": next(iter(auc_tests.test[auc_tests.status == "tested"]), ""),
        "in_batches": bool((design_samples.groupby("stratum").batch.nunique() > 1).any()),
        "unadjusted": _list_within_batch_covariates(designs[is_tested], design_samples, sheet),
        "predictions": select_rows("prediction_scores").to_dict("records"),
    }


def _list_within_batch_covariates(
    designs: pd.DataFrame, design_samples: pd.DataFrame, sheet: SheetRows
) -> list[str]:
    """Return the covariates of `designs` that vary within a batch. The AUC adjusts only for the batch."""
    values = pd.DataFrame(list(sheet)).set_index("sample").loc[design_samples["sample"]]
    batches = values.groupby([design_samples.stratum.to_numpy(), design_samples.batch.to_numpy()])
    is_varying = batches.nunique().max() > 1
    covariates = dict.fromkeys(", ".join(designs.adjusted_for).split(", "))
    return [name for name in covariates if name and is_varying.get(name, True)]
