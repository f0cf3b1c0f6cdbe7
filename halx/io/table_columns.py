"""The schemas of the tables that a run writes: each column's name and type."""

from collections.abc import Sequence

from halx.io.comparison_columns import COMPARISON_TABLE_SCHEMAS

# An integer column that may be blank is declared as float. A cv-score is a number unless the table has the depth
# "curated", so pandas infers the type of a "depth" column.
PYTHON_TYPES = {"text": str, "int": int, "float": float, "bool": bool, "depth": None}
# A schema lists `name:type` for each column. The name `*` represents one column per marker.
TABLE_SCHEMAS = COMPARISON_TABLE_SCHEMAS | {
    "counts": "sample:text cv_score:depth cluster:int name:text cells:int fraction:float",
    "medians": "sample:text cv_score:depth cluster:int *:float",
    "clusters": "cv_score:depth cluster:int name:text cells:int fraction:float main_depth:bool leaves:text model:text",
    "tree": "cluster:int parent:float cv_score:float name:text",
    "embedding": "sample:text event:int x:int y:int cluster:int",
    "fcs_populations": "channel:text value:int population:text",
    "sorting": "population:text method:text step:int x:text y:text purity:float yield:float f1:float "
    "purity_without_pregates:float cells:int gate:text",
    "sorting_counts": "population:text method:text sample:text events:int cells:int found:int wanted:int "
    "file:text",
    "sorting_corners": "step:int x:text y:text x_channel:text y_channel:text x_value:float y_value:float",
    "events": "sample:text events:int cells:int outliers:int outlier_share:float",
    "pregates": "sample:text gate:text channel:text low:float high:float removed:int",
    "sample_quality": "sample:text cells:int flagged:text reason:text x:float y:float",
    "alignment": "marker:text batch:text quantile:float before:float after:float",
    "alignment_by_population": "population:text fraction:float marker:text batch:text quantile:float "
    "before:float after:float",
    "population_counts": "sample:text method:text population:text parent:text cells:float fraction:float "
    "fraction_of_parent:float",
    "population_medians": "sample:text method:text population:text *:float",
    "cell_types": "population:text fraction:float confidence:float evidence:text ontology:text",
    "gate_counts": "sample:text population:text cells:float fraction:float kind:text leaf:float status:text",
    "gate_tree": "sample:text node:int parent:float population:text leaf:float cells:int marker:text "
    "threshold:float d:float",
    "gate_thresholds": "sample:text node:int marker:text threshold:float",
    "gate_annotation": "sample:text leaf:int population:text *:text",
    "scores": "sample:text method:text cv_score:depth metric:text value:float",
    "variability": "method:text population:text var_subject:float var_centre:float var_residual:float "
    "samples:int left_out:int converged:bool note:text kind:text cluster:float",
    "batches": "method:text cv_score:depth cluster:int name:text batch:text cells:int fraction:float "
    "share:float imbalance:float flagged:text",
}
_TYPE_NAMES_BY_TABLE = {
    table_name: dict(column.split(":") for column in schema.split())
    for table_name, schema in TABLE_SCHEMAS.items()
}


def get_table_columns(table_name: str, markers: Sequence[str] = ()) -> list[str]:
    """Return the fixed columns of the table `table_name`, followed by a column for each of `markers`.

    A marker that has the name of a fixed column gets the suffix " (marker)".
    """
    fixed_columns = [name for name in _TYPE_NAMES_BY_TABLE[table_name] if name != "*"]
    return fixed_columns + [f"{marker} (marker)" if marker in fixed_columns else marker for marker in markers]


def find_column_types(header: Sequence[str]) -> dict[str, type] | None:
    """Return the Python type of each column in `header`, from the first schema whose columns it starts with.

    Returns None if no schema matches. A column whose type pandas infers is omitted.
    """
    for table_name, type_names in _TYPE_NAMES_BY_TABLE.items():
        fixed_columns = get_table_columns(table_name)
        if list(header[: len(fixed_columns)]) == fixed_columns:
            default_type_name = type_names.get("*", "text")
            column_types = {name: PYTHON_TYPES[type_names.get(name, default_type_name)] for name in header}
            return {name: column_type for name, column_type in column_types.items() if column_type}
    return None


def get_text_columns() -> set[str]:
    """Return the names of the columns that are text in every schema that has them."""
    declarations = {pair for type_names in _TYPE_NAMES_BY_TABLE.values() for pair in type_names.items()}
    non_text_names = {name for name, type_name in declarations if type_name != "text"}
    return {name for name, _ in declarations} - non_text_names
