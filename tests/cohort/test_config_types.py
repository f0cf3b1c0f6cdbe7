from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

from halx.cohort.config import load_config_schema
from halx.cohort.config_types import Config


def find_typed_dicts(annotation):
    """Return the TypedDicts in `annotation`, looking inside lists and unions."""
    if is_typeddict(annotation):
        return {annotation}
    return {typed_dict for argument in get_args(annotation) for typed_dict in find_typed_dicts(argument)}


def assert_type_matches_schema(typed_dict, schema):
    """Assert that `typed_dict` has the keys, required keys and enumerations of `schema`, at every depth."""
    properties = schema["properties"]
    annotations = get_type_hints(typed_dict)
    assert set(annotations) == set(properties), typed_dict
    keys_with_default = {key for key, subschema in properties.items() if "default" in subschema}
    assert typed_dict.__required_keys__ == keys_with_default | set(schema.get("required", ())), typed_dict
    for key, annotation in annotations.items():
        subschema = properties[key].get("items", properties[key])
        if get_origin(annotation) is Literal:
            assert list(get_args(annotation)) == subschema["enum"], key
        if "properties" in subschema and key != "paper":
            (section_type,) = find_typed_dicts(annotation)
            assert_type_matches_schema(section_type, subschema)


def test_config_types_have_the_keys_of_the_schemas():
    # `resolve_config` requires `name`, which the schema cannot: its default is the config file's stem.
    assert_type_matches_schema(Config, {**load_config_schema(), "required": ["name"]})
