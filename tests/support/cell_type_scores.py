"""Scores of predicted cell types against manual gates, by name and without matching."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

# For each built-in type, a regular expression that matches the names of its manual gates.
LINEAGE_PATTERNS = {
    "T cell/CD4 T cell": r"CD4.*T",
    "T cell/CD8 T cell": r"CD8.*T",
    "T cell/Gamma-delta T cell": "^gd T",
    "Dendritic cell": "DC",
    "B cell": r"\bB\b|Plasma",
    "NK cell": "NK(?! ?T)",
    "Monocyte": "Monocyte",
    "Basophil": "Basophil",
    "Granulocyte": "Eosinophil",
    "Progenitor": "CD34|HSC|MPP|CMP|GMP|MEP",
}


def map_gates_to_types(gate_names: pd.Series, patterns: Mapping[str, str]) -> pd.Series:
    """Return, for each of `gate_names`, the first type in `patterns` that matches it, or an empty string."""
    distinct_names = pd.Series(gate_names.unique())
    matches = [distinct_names.str.contains(pattern) for pattern in patterns.values()]
    type_by_gate = pd.Series(np.select(matches, list(patterns), ""), index=distinct_names)
    return gate_names.map(type_by_gate)


def compute_f1_by_type(true_types: pd.Series, predicted_types: np.ndarray) -> pd.Series:
    """Return the F1 of each true type. Both arguments have one type path per cell.

    A predicted subtype counts as its parent. Cells with an empty true type are not scored.
    """
    is_scored = true_types != ""
    confusion = pd.crosstab(true_types[is_scored].to_numpy(), predicted_types[is_scored])
    scores = {}
    for true_type in confusion.index:
        is_match = [path == true_type or path.startswith(f"{true_type}/") for path in confusion.columns]
        true_positive_count = confusion.loc[true_type, is_match].sum()
        true_count = confusion.loc[true_type].sum()
        predicted_count = confusion.loc[:, is_match].sum().sum()
        scores[true_type] = 2 * true_positive_count / (true_count + predicted_count)
    return pd.Series(scores)
