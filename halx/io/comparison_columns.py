"""The schemas of the tables that a comparison writes, in the notation of table_columns.py."""

_TEST_KEY_COLUMNS = "method:text stratum:text cv_score:depth cluster:int name:text"
_MEAN_COLUMNS = "case_mean:float control_mean:float"
_EFFECT_COLUMNS = f"{_MEAN_COLUMNS} effect:float ci_low:float ci_high:float p_value:float q_value:float"
_GROUP_SIZE_COLUMNS = "comparison:text cases:float controls:float"
_FINDING_COLUMNS = (
    "kind:text method:text population:text effect:float q_value:float {}stratum:text cluster:int marker:text "
    f"ci_low:float ci_high:float p_value:float cases:float controls:float subjects:int {_MEAN_COLUMNS}"
)
_DESIGN_KEY_COLUMNS = "comparison:text stratum:text"

COMPARISON_TABLE_SCHEMAS = {
    "design": "stratum:text design:text cases:float controls:float samples:int adjusted_for:text left_out:text "
    "comparison:text kind:text column:text case:text control:text subject_column:text blocks:text subjects:int "
    "abundance_effect:text state_effect:text abundance_test:text state_test:text covariate_forms:text "
    "from_visit:text to_visit:text",
    "design_samples": f"{_DESIGN_KEY_COLUMNS} sample:text subject:text group:text value:float "
    "event:float visit:text batch:text",
    # `effect` is on the fraction of all cells. It is tested against `typical_effect`, the modal effect.
    "abundance": f"{_TEST_KEY_COLUMNS} status:text subjects:int {_EFFECT_COLUMNS} "
    f"{_GROUP_SIZE_COLUMNS} parent:text effect_of_parent:float "
    "parent_low:float parent_high:float typical_effect:float",
    "state": f"{_TEST_KEY_COLUMNS} status:text subjects:int marker:text {_EFFECT_COLUMNS} "
    f"{_GROUP_SIZE_COLUMNS} mix:text",
    "auc": f"{_TEST_KEY_COLUMNS} status:text subjects:int auc:float ci_low:float ci_high:float "
    "cell_auc:float test:text "
    f"p_value:float q_value:float markers:text finding:text {_GROUP_SIZE_COLUMNS}",
    "drivers": f"{_TEST_KEY_COLUMNS} marker:text importance:float direction:text comparison:text "
    "supported:text",
    "findings": f"comparison:text {_FINDING_COLUMNS.format('rank:int ')} nested:int",
    "nested_findings": f"rank:int comparison:text {_FINDING_COLUMNS.format('')} relation:text",
    "survival_curves": f"{_DESIGN_KEY_COLUMNS} kind:text method:text cluster:int population:text "
    "marker:text group:text "
    "time:float survival:float at_risk:int events:int",
    "predictions": "comparison:text subject:text truth:float prediction:float stratum:text group:text event:float",
    "prediction_scores": f"{_DESIGN_KEY_COLUMNS} metric:text value:float ci_low:float ci_high:float "
    "p_value:float "
    "subjects:int permutations:int model:text",
    "prediction_features": f"{_DESIGN_KEY_COLUMNS} method:text cluster:int population:text "
    "feature:text chosen:float "
    "coefficient:float",
    "prediction_roc": f"{_DESIGN_KEY_COLUMNS} false_positive_rate:float true_positive_rate:float",
    "subject_scores": f"sample:text {_DESIGN_KEY_COLUMNS} prediction:float "
    "share_of_cases_below:float share_of_controls_below:float",
    "pregate_tests": f"stratum:text gate:text status:text subjects:int {_EFFECT_COLUMNS} comparison:text",
    "doubts": "kind:text method:text stratum:text cluster:int name:text marker:text samples:text reason:text "
    "comparison:text",
}
