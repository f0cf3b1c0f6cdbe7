"""The marker evidence for each cell type's name."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from halx.cell_types.marker_logic import ROOT_TYPE, MarkerLogicTypeModel
from halx.cell_types.model_file import TypeModel
from halx.cohort.cell_type_table import CellTypeDefinition, split_type_path
from halx.numerics.arrays import Float32Array
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

MAX_EVIDENCE_MARKERS = 6  # for a type that has no definition


def find_subtype_indices(paths: Sequence[tuple[str, ...]], path: tuple[str, ...]) -> tuple[int, ...]:
    """Return the indices in `paths` of the type at `path` and of all its subtypes."""
    return tuple(index for index, other_path in enumerate(paths) if other_path[: len(path)] == path)


def get_marker_thresholds(model: TypeModel, cells: Float32Array, seed: int) -> MarkerThresholds:
    """Return the thresholds of the first level of `model`.

    A supervised model has none, so they are then estimated from `cells` (cells × markers) with `seed`.
    """
    if isinstance(model, MarkerLogicTypeModel):
        return model.stages[ROOT_TYPE].mixture.thresholds
    return MarkerThresholds.from_microclusters(Microclusters.from_cells(cells, seed))


def build_evidence_table(
    model: TypeModel,
    cells: Float32Array,
    markers: Sequence[str],
    definitions: Sequence[CellTypeDefinition],
    seed: int,
) -> pd.DataFrame:
    """Return a row for each type of `model`, with its subtypes, among `cells` (cells × `markers`).

    The columns are population, fraction, confidence, evidence and ontology. `definitions` is the type table, which
    is empty for a supervised model. `seed` is for `get_marker_thresholds`.
    """
    labels, confidences = model.classify_cells(cells)
    is_positive = cells > get_marker_thresholds(model, cells, seed).threshold.astype(np.float32)
    paths = [split_type_path(name, set(model.names)) for name in model.names]
    rows = []
    for type_name, path in zip(model.names, paths, strict=True):
        is_member = np.isin(labels, find_subtype_indices(paths, path))
        type_definitions = [
            definition for definition in definitions if "/".join(definition.path) == type_name
        ]
        confidence = np.nan
        evidence = ""
        if is_member.any():
            confidence = round(float(confidences[is_member].mean()), 3)
            positive_fractions = dict(zip(markers, is_positive[is_member].mean(axis=0), strict=True))
            evidence = _format_evidence(positive_fractions, type_definitions)
        rows.append(
            {
                "population": type_name,
                "fraction": is_member.mean(),
                "confidence": confidence,
                "evidence": evidence,
                "ontology": max((definition.ontology for definition in type_definitions), default=""),
            }
        )
    return pd.DataFrame(rows)


def _format_evidence(
    positive_fractions: Mapping[str, float], definitions: Sequence[CellTypeDefinition]
) -> str:
    """Return text such as "CD3+ 99%, CD19- 97%", for the best matching of a type's `definitions`.

    `positive_fractions` is by marker. Without a definition, the most often positive markers are listed.
    """
    signs_by_definition: list[Mapping[str, int]] = [definition.signs for definition in definitions]
    if not definitions:
        sorted_markers = sorted(positive_fractions, key=lambda marker: -positive_fractions[marker])
        positive_markers = [marker for marker in sorted_markers if positive_fractions[marker] > 0.5]
        signs_by_definition = [dict.fromkeys(positive_markers[:MAX_EVIDENCE_MARKERS], 1)]
    agreements = [_compute_agreement(positive_fractions, signs) for signs in signs_by_definition]
    best_agreement = max(agreements, key=lambda agreement: min(agreement.values(), default=0))
    return ", ".join(f"{term} {fraction:.0%}" for term, fraction in best_agreement.items())


def _compute_agreement(positive_fractions: Mapping[str, float], signs: Mapping[str, int]) -> dict[str, float]:
    """Return the fraction of cells that satisfy each of `signs` (1 or -1 by marker), by term such as "CD3+"."""
    agreement = {}
    for marker, sign in signs.items():
        if sign > 0:
            agreement[f"{marker}+"] = positive_fractions[marker]
        else:
            agreement[f"{marker}-"] = 1 - positive_fractions[marker]
    return agreement
