"""How often the interval of a cluster's AUC contains the AUC that new subjects would give.

python -m benchmarks.auc_coverage
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.markdown_tables import print_records
from halx.numerics.arrays import BoolArray, Float32Array, Int64Array
from halx.statistics.auc.cross_validation import compute_forest_auc

COHORTS_PER_SCENARIO = 200
CELLS_PER_SUBJECT = 50
MARKER_COUNT = 10
TEST_SUBJECTS_PER_GROUP = 150


def simulate_gaussian_cohort(
    case_count: int, control_count: int, shift: float, rng: np.random.Generator
) -> tuple[Float32Array, Int64Array, BoolArray]:
    """Return cells × markers, each cell's subject, and whether each cell is from a case.

    Cells have an SD of 1 and subjects one of 1/3. Cases are moved by `shift` in two markers.
    """
    subject_count = case_count + control_count
    subjects = np.repeat(np.arange(subject_count), CELLS_PER_SUBJECT)
    is_case = subjects < case_count
    cells = rng.normal(size=(len(subjects), MARKER_COUNT))
    cells += rng.normal(0, 1 / 3, (subject_count, MARKER_COUNT))[subjects]
    cells[is_case, :2] += shift
    return cells.astype(np.float32), subjects, is_case


def compute_true_auc(
    cells: Float32Array, is_case: BoolArray, shift: float, seed: int, rng: np.random.Generator
) -> float:
    """Return the AUC, in new subjects simulated with `shift`, of scikit-learn's forest trained on `cells`."""
    if not shift:
        return 0.5
    forest = RandomForestClassifier(30, min_samples_leaf=4, max_samples=0.5, random_state=seed)
    forest.fit(cells, is_case)
    test_cells, _, test_is_case = simulate_gaussian_cohort(
        TEST_SUBJECTS_PER_GROUP, TEST_SUBJECTS_PER_GROUP, shift, rng
    )
    subject_scores = forest.predict_proba(test_cells)[:, 1].reshape(-1, CELLS_PER_SUBJECT).mean(axis=1)
    return roc_auc_score(test_is_case[::CELLS_PER_SUBJECT], subject_scores)


def measure_coverage(case_count: int, control_count: int, shift: float) -> dict[str, object]:
    """Return the true and estimated AUC and the interval's coverage and width, as means over simulated cohorts."""
    records = []
    for seed in range(COHORTS_PER_SCENARIO):
        rng = np.random.default_rng(seed)
        cells, subjects, is_case = simulate_gaussian_cohort(case_count, control_count, shift, rng)
        true_auc = compute_true_auc(cells, is_case, shift, seed, rng)
        estimate = compute_forest_auc(cells, subjects, is_case, rng)
        records.append(
            {
                "true AUC": true_auc,
                "estimated": estimate.auc,
                "covered": estimate.ci_low <= true_auc <= estimate.ci_high,
                "interval too high": true_auc < estimate.ci_low,
                "width": estimate.ci_high - estimate.ci_low,
            }
        )
    means = pd.DataFrame(records).mean(skipna=False)
    return {"subjects": f"{case_count} + {control_count}", "shift": str(shift), **means}


def main() -> None:
    """Print the coverage for each cohort size and shift."""
    print_records(
        f"The 95% interval, in {COHORTS_PER_SCENARIO} simulated cohorts a row",
        [
            measure_coverage(case_count, control_count, shift)
            for case_count, control_count in ((6, 6), (15, 12), (40, 25))
            for shift in (0, 0.3, 0.6)
        ],
    )


if __name__ == "__main__":
    main()
