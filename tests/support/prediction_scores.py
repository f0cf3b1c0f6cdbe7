"""Cross-validated prediction scores of studies in which one group's files have fewer cells."""

import numpy as np

from halx.errors import HalxError
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.prediction.tables import fit_predictor
from tests.support.simulated_studies import build_comparison, build_scenario, simulate_study

CONTROL_CELL_COUNT = 5000


def score_prediction(statistics: PopulationStatistics, design: Design, seed: int) -> float:
    """Return the cross-validated AUC or concordance of `design`; NaN if halx rejects the files as too small."""
    try:
        tables, _ = fit_predictor(statistics, design, seed, max_permutations=0)
    except HalxError:
        return np.nan
    return tables["prediction_scores"].value.item()


def score_simulated_study(fraction: float, seed: int, survival: bool = False, effect: float = 0) -> float:
    """Return the prediction score of 15 + 15 simulated subjects, whose cases retain `fraction` of their cells.

    With `survival`, the thinned files are those of the earliest deaths. `effect` is as in `simulate_study`.
    """
    cell_counts = (CONTROL_CELL_COUNT, round(CONTROL_CELL_COUNT * fraction))
    scenario = build_scenario(15, 15, cell_counts=cell_counts, changed_fraction=0.0005)
    sheet, statistics = simulate_study(scenario, seed, effect)
    comparison = scenario.comparison
    if survival:
        sheet = [row | {"days": str(index + 1), "died": "1"} for index, row in enumerate(sheet)]
        comparison = build_comparison(time="days", event="died")
    return score_prediction(statistics, build_designs(sheet, comparison)[0], seed)
