"""The bias of prediction's cross-validated score, with no effect and against new subjects; Cox's model against R's.

python -m benchmarks.prediction [DIRECTORY]   # DIRECTORY keeps the workflow's results between runs. Needs Rscript
"""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.cohort_findings import STUDY_COUNT, read_cohort, shuffle_groups
from benchmarks.markdown_tables import print_records
from benchmarks.public_cohorts import build_public_config, draft_leukaemia_config
from benchmarks.workflow_runs import build_result_tables, open_work_directory
from halx.io.tables import read_result
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.prediction.features import Features
from halx.statistics.prediction.nested_cross_validation import standardise_features
from halx.statistics.prediction.tables import fit_predictor
from tests.support.datasets import get_dataset_directory
from tests.support.prediction_scores import score_prediction
from tests.support.simulated_studies import build_scenario, simulate_study

TEST_SUBJECTS_PER_GROUP = 200
COX_PROGRAM = """
counts <- read.delim(commandArgs(TRUE)[1])
for (rows in split(counts, counts$cluster)) {
    scaled_rank <- 2 * rank(round(rows$fraction, 9)) / nrow(rows)
    cat(sprintf("%.12f", coef(survival::coxph(survival::Surv(days, relapsed) ~ scaled_rank, rows))), "\\n")
}
"""


def score_with_new_subjects(group_size: int, effect: float, seed: int) -> tuple[float, float]:
    """Train on `group_size` simulated subjects per group; return the cross-validated AUC and that in new subjects."""
    subjects_per_group = group_size + TEST_SUBJECTS_PER_GROUP
    scenario = build_scenario(subjects_per_group, subjects_per_group)
    sheet, statistics = simulate_study(scenario, seed, effect)
    is_training = np.arange(len(sheet)) % subjects_per_group < group_size
    for index in np.flatnonzero(~is_training):
        sheet[index]["group"] = "new"
    design = build_designs(sheet, scenario.comparison)[0]
    tables, predictor = fit_predictor(statistics, design, seed, max_permutations=0)

    features = Features.from_statistics(statistics, np.flatnonzero(is_training).tolist())
    columns = pd.DataFrame(predictor["features"]).merge(features.names.reset_index())["index"]
    standardised = standardise_features(features.values[:, columns], predictor["centre"], predictor["spread"])
    scores = standardised @ predictor["weights"]
    test_auc = roc_auc_score(scenario.effect_weights[~is_training], scores[~is_training])
    return tables["prediction_scores"].value.item(), test_auc


def measure_generalisation(group_size: int, effect: float) -> dict[str, object]:
    """Compare the two AUCs of `score_with_new_subjects` over `STUDY_COUNT` seeds."""
    auc_pairs = [score_with_new_subjects(group_size, effect, seed) for seed in range(STUDY_COUNT)]
    validation_aucs, test_aucs = np.transpose(auc_pairs)
    return {
        "subjects": f"{group_size} + {group_size}",
        "effect": effect,
        "cross-validated": validation_aucs.mean(),
        "in new subjects": test_aucs.mean(),
        "SD of the difference": (validation_aucs - test_aucs).std(),
    }


def measure_shuffled_auc(directory: Path, name: str) -> dict[str, object]:
    """Return the mean cross-validated AUC over shuffles of the public cohort `name`, which runs in `directory`."""
    cohort = read_cohort(directory, name)
    scores = []
    for seed in range(STUDY_COUNT):
        sheet = shuffle_groups(cohort, seed).sheet.to_dict("records")
        scores.append(score_prediction(cohort.statistics, build_designs(sheet, cohort.comparison)[0], seed))
    standard_error = np.std(scores) / np.sqrt(STUDY_COUNT)
    return {"cohort": name, "mean AUC": np.mean(scores), "its standard error": standard_error}


def predict_response(directory: Path) -> Path:
    """Predict the response to therapy in `krieg`, in `directory`, and return the results directory."""
    comparison = {"column": "response", "case": "R", "control": "NR", "predict": True}
    config = build_public_config("krieg") | {"cell_types": "human", "comparison": comparison}
    return build_result_tables(directory, "krieg", config, "predictions")


def predict_relapse(directory: Path) -> Path:
    """Test and predict the time to relapse in `ball`, in `directory`, and return the results directory."""
    config = draft_leukaemia_config(directory)
    config["comparison"]["predict"] = True
    return build_result_tables(directory, "ball", config, "abundance", "counts", "predictions")


def compare_cox_with_r(results_directory: Path) -> dict[str, object]:
    """Return the largest difference between the log hazard ratios of `ball` in `results_directory` and R's."""
    abundance = read_result(results_directory / "tables/abundance.tsv").query("method == 'halx'")
    log2_hazard_ratios = abundance.groupby("cluster").effect.first().dropna()
    sheet = pd.read_csv(get_dataset_directory("ball") / "samples.tsv", sep="\t")
    counts = read_result(results_directory / "tables/counts.tsv").drop_duplicates(["sample", "cluster"])
    counts = counts[counts.cluster.isin(log2_hazard_ratios.index)].merge(sheet, on="sample")
    input_path = results_directory.parent / "cox.tsv"
    counts[["cluster", "fraction", "days", "relapsed"]].to_csv(input_path, sep="\t")
    output = subprocess.check_output(["Rscript", "-e", COX_PROGRAM, input_path], text=True)
    expected = np.array(output.split(), float)
    max_difference = np.abs(expected - log2_hazard_ratios * np.log(2)).max()
    return {"clusters": len(log2_hazard_ratios), "largest difference": f"{max_difference:.1e}"}


def main() -> None:
    """Print the scores of simulated, shuffled and real outcomes, and the comparison with R."""
    print_records(
        f"AUC in {STUDY_COUNT} simulated studies a row",
        [measure_generalisation(group_size, effect) for group_size in (10, 30) for effect in (0, 0.25, 0.5)],
    )
    with open_work_directory() as directory:
        print_records(
            f"{STUDY_COUNT} shuffles of real cohorts",
            [measure_shuffled_auc(directory, name) for name in ("krieg", "bcrxl")],
        )
        response_results = predict_response(directory)
        relapse_results = predict_relapse(directory)
        scores = pd.concat(
            read_result(path / "tables/prediction_scores.tsv") for path in (response_results, relapse_results)
        )
        print_records("Real outcomes", scores.drop(columns=["model", "stratum"]).to_dict("records"))
        print_records("Cox coefficients on ball, against R's survival", [compare_cox_with_r(relapse_results)])


if __name__ == "__main__":
    main()
