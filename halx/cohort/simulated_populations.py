"""The simulated study's panel and leukocyte populations. Levels are in arcsinh units, at cofactor 5."""

from typing import NamedTuple

# fmt: off
METAL_BY_MARKER = {
    "CD45": "Y89", "CD57": "In113", "CD66ace": "In115", "CD177": "La139", "CD3": "Pr141", "CD19": "Nd142",
    "CD127": "Nd143", "CD15": "Nd144", "CD4": "Nd145", "IgD": "Nd146", "CD11c": "Sm147", "IgA": "Nd148",
    "CD25": "Sm149", "CXCR1": "Nd150", "CD123": "Eu151", "CD66b": "Sm152", "CD62L": "Eu153",
    "CXCR2": "Sm154", "CD27": "Gd155", "CD10": "Gd156", "Siglec-8": "Gd157", "CD33": "Gd158",
    "CCR7": "Tb159", "CD14": "Gd160", "CD1c": "Dy161", "CD8": "Dy162", "TCRgd": "Dy163", "CD161": "Dy164",
    "CD45RO": "Ho165", "CD24": "Er166", "CD38": "Er167", "CD11b": "Er168", "CD45RA": "Tm169",
    "CD20": "Yb171", "HLA-DR": "Yb174", "CXCR4": "Lu175", "CD56": "Yb176", "CD16": "Bi209",
}
# fmt: on
BEAD_METALS = ("Ce140", "Eu151", "Eu153", "Ho165", "Lu175")
BACKGROUND_LEVEL = 0.06

PLANTED_POPULATION = "Aged neutrophils"
PLANTED_SHIFT = {"CXCR1": -0.3, "CXCR2": -0.3, "CD15": 0.3, "CD66b": 0.3}


class SimulatedPopulation(NamedTuple):
    """A population's mean expression level by marker, and its mean percentage of each tissue's cells."""

    name: str
    levels: dict[str, float]
    percent_by_tissue: dict[str, float]


def _override_levels(parent_levels: dict[str, float], overrides: str) -> dict[str, float]:
    """Return `parent_levels` updated with `overrides`, which has the form "CD3 4.0, CD4 3.5"."""
    return parent_levels | {marker: float(level) for marker, level in map(str.split, overrides.split(","))}


def _define_population(
    name: str, parent_levels: dict[str, float], overrides: str, pbmc_percent: float, pmn_percent: float
) -> SimulatedPopulation:
    """Return the population `name`, whose levels are `parent_levels` updated with `overrides`."""
    percent_by_tissue = {"PBMC": pbmc_percent, "PMN": pmn_percent}
    return SimulatedPopulation(name, _override_levels(parent_levels, overrides), percent_by_tissue)


_LYMPHOID = _override_levels(
    dict.fromkeys(METAL_BY_MARKER, BACKGROUND_LEVEL), "CD45 4.8, CXCR4 0.9, CD38 0.6"
)
_T = _override_levels(_LYMPHOID, "CD3 4.2, CD27 3.2, CD127 2.3, CD62L 2.8")
_CD4 = _override_levels(_T, "CD4 3.6")
_CD8 = _override_levels(_T, "CD8 4.4")
_B = _override_levels(_LYMPHOID, "CD19 3.6, CD20 3.8, HLA-DR 4.0, CD45RA 4.0, CD24 2.0, CCR7 1.6, CD62L 2.2")
_NK = _override_levels(_LYMPHOID, "CD45RA 3.8, CD38 2.6, CD161 1.8, CD11b 1.2")
_MYELOID = _override_levels(
    _LYMPHOID, "CD45 4.4, HLA-DR 3.6, CD33 3.4, CD11c 3.9, CD38 2.4, CD4 1.2, CD45RO 1.8"
)
_GRANULOCYTE = _override_levels(
    _LYMPHOID, "CD45 3.1, CD66b 3.6, CD66ace 3.6, CD15 3.9, CD11b 3.6, CD24 3.3, CD45RO 2.2"
)
_NEUTROPHIL = _override_levels(
    _GRANULOCYTE,
    "CD16 5.0, CD10 2.8, CXCR1 3.4, CXCR2 3.2, CD62L 3.6, CD11c 1.6, CD33 1.0, IgA 0.9, CXCR4 0.4, CD38 0.1",
)

POPULATIONS = (
    _define_population("Naive CD4 T cells", _CD4, "CD45RA 3.7, CCR7 2.9, CD38 1.6, CD62L 3.3", 15, 0.6),
    _define_population("Central memory CD4 T cells", _CD4, "CD45RO 3.3, CCR7 2.3, CD45RA 0.4", 11, 0.4),
    _define_population(
        "Effector memory CD4 T cells", _CD4, "CD45RO 3.6, CD62L 0.5, CD27 0.7, CD161 1.4", 5, 0.2
    ),
    _define_population(
        "Regulatory T cells", _CD4, "CD45RO 3.0, CD25 3.1, CD127 0.2, CCR7 1.0, HLA-DR 0.9", 2, 0
    ),
    _define_population("Naive CD8 T cells", _CD8, "CD45RA 4.0, CCR7 2.9, CD62L 3.3", 8, 0.3),
    _define_population("Memory CD8 T cells", _CD8, "CD45RO 3.1, CD45RA 0.6, CD62L 0.9, CD27 2.5", 6, 0.2),
    _define_population(
        "Effector CD8 T cells", _CD8, "CD45RA 3.7, CD57 4.2, CD27 0.2, CD127 0.3, CD62L 0.4", 4, 0.2
    ),
    _define_population("MAIT cells", _CD8, "CD8 3.4, CD161 3.7, CD45RO 2.8, CD127 3.0, CD62L 0.3", 1.5, 0),
    _define_population(
        "Gamma-delta T cells", _T, "TCRgd 3.2, CD45RA 2.2, CD45RO 1.6, CD161 1.5, CD62L 1.0", 2.5, 0
    ),
    _define_population("Naive B cells", _B, "IgD 3.7, CD38 1.6", 6.5, 0.2),
    _define_population("Memory B cells", _B, "CD27 2.6, CD24 3.0, IgA 1.6, CD1c 1.2, IgD 0.3", 2.5, 0),
    _define_population(
        "Plasmablasts", _B, "CD19 2.4, CD20 0.3, CD27 4.2, CD38 5.4, CD24 0.1, IgA 2.6", 0.1, 0
    ),
    _define_population("CD56dim NK cells", _NK, "CD56 2.6, CD16 3.9, CD57 2.4, CXCR1 1.0", 9, 0.3),
    _define_population("CD56bright NK cells", _NK, "CD56 4.3, CD16 0.6, CD62L 3.2, CD127 0.8", 0.8, 0),
    _define_population("Classical monocytes", _MYELOID, "CD14 4.0, CD11b 3.8, CD62L 2.2", 17, 0.6),
    _define_population(
        "Non-classical monocytes", _MYELOID, "CD14 0.9, CD16 3.7, CD45RA 2.4, CD11b 2.2", 2.7, 0
    ),
    _define_population("Dendritic cells", _MYELOID, "CD1c 3.2, HLA-DR 4.8, CD11b 0.9, CD123 0.8", 1, 0),
    _define_population(
        "Plasmacytoid dendritic cells", _MYELOID, "CD123 4.3, CD45RA 3.5, CD11c 0.1, CD33 0.5", 0.4, 0
    ),
    _define_population(
        "Basophils", _MYELOID, "CD45 3.3, CD123 4.0, CD38 3.8, HLA-DR 0.1, CD11c 1.0", 0.7, 0.2
    ),
    _define_population(
        "Eosinophils", _GRANULOCYTE, "CD45 3.9, Siglec-8 3.2, CD15 2.6, CD62L 2.0, CD16 0.4", 0, 4
    ),
    _define_population("CD177+ neutrophils", _NEUTROPHIL, "CD177 3.8", 1.5, 48),
    _define_population("CD177- neutrophils", _NEUTROPHIL, "CD177 0.3", 0.8, 27),
    _define_population(
        "Immature neutrophils", _NEUTROPHIL, "CD177 2.8, CD10 0.2, CD16 2.2, CXCR2 1.8", 2, 5.8
    ),
    _define_population(PLANTED_POPULATION, _NEUTROPHIL, "CD177 3.6, CXCR4 2.3, CD62L 1.7, CD11b 4.2", 0, 12),
)

# Continuous transitions: some cells of each key's population are shifted toward the value's population.
TRANSITIONS = {
    "Naive CD4 T cells": "Central memory CD4 T cells",
    "Central memory CD4 T cells": "Effector memory CD4 T cells",
    "Effector memory CD4 T cells": "Central memory CD4 T cells",
    "Regulatory T cells": "Central memory CD4 T cells",
    "Naive CD8 T cells": "Memory CD8 T cells",
    "Memory CD8 T cells": "Effector CD8 T cells",
    "Effector CD8 T cells": "Memory CD8 T cells",
    "MAIT cells": "Memory CD8 T cells",
    "Naive B cells": "Memory B cells",
    "Memory B cells": "Naive B cells",
    "CD56dim NK cells": "CD56bright NK cells",
    "CD56bright NK cells": "CD56dim NK cells",
    "Classical monocytes": "Non-classical monocytes",
    "Non-classical monocytes": "Classical monocytes",
    "Dendritic cells": "Classical monocytes",
    "CD177+ neutrophils": "Immature neutrophils",
    "CD177- neutrophils": "CD177+ neutrophils",
    "Immature neutrophils": "CD177+ neutrophils",
    PLANTED_POPULATION: "CD177+ neutrophils",
}
