"""Parse a cohort's config, validate it against the schemas and fill in their defaults."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from jsonschema import Draft202012Validator

from halx.cohort.config_types import Config
from halx.errors import HalxError, format_suggestions
from halx.io.text import read_lines
from halx.locations import WORKFLOW_ROOT

type Schema = Mapping[str, Any]
YAML_NULL_TAG = "tag:yaml.org,2002:null"


@cache
def load_config_schema() -> Schema:
    """Return one JSON schema with the properties of all files in `workflow/schemas`."""
    properties: dict[str, Any] = {}
    for path in sorted((WORKFLOW_ROOT / "workflow" / "schemas").glob("*.schema.yaml")):
        properties |= yaml.safe_load(path.read_bytes())["properties"]
    return {"type": "object", "additionalProperties": False, "properties": properties}


def load_config(
    paths: Sequence[Path], overrides: Mapping[str, Any] | None = None, schema: Schema | None = None
) -> Config:
    """Merge the YAML files at `paths`, then `overrides`, into a validated config. Later values take precedence.

    A relative path is resolved against its file's directory, or in `overrides` against the working directory.
    `name` defaults to the stem of the last file, and `schema` to `load_config_schema()`.
    """
    schema = schema or load_config_schema()
    settings: dict[str, Any] = {}
    for path in paths:
        file_settings = _parse_document(_compose_yaml(path), schema, path.absolute().parent, path.name)
        settings = _merge_settings(settings, file_settings)
    if overrides:
        document = yaml.compose(yaml.dump(dict(overrides)))
        settings = _merge_settings(settings, _parse_document(document, schema, Path.cwd(), "--config"))
    if paths:
        settings.setdefault("name", paths[-1].stem)
    return resolve_config(settings, ", ".join(path.name for path in paths) or "--config", schema)


def resolve_config(
    settings: Mapping[str, Any], source: str = "config", schema: Schema | None = None
) -> Config:
    """Return `settings` with the defaults of `schema` filled in, which is `load_config_schema()` if None.

    Raises one HalxError that lists every validation error, each prefixed with `source`.
    """
    schema = schema or load_config_schema()
    config = _apply_defaults(dict(settings), schema)
    errors = [*_find_schema_errors(config, schema), *_find_input_errors(config)]
    if errors:
        raise HalxError("\n".join(f"{source}: {error}" for error in errors))
    return cast(Config, config)


def redact_paths(value: Any, schema: Schema | None = None) -> Any:
    """Return the config `value` with each path reduced to its file name, for outputs that users share.

    `schema` describes `value`, and defaults to the schema of the whole config.
    """
    if schema is None:
        schema = load_config_schema()
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        return {key: redact_paths(item, properties.get(key, {})) for key, item in value.items()}
    return Path(value).name if schema.get("format") == "path" else value


def _compose_yaml(path: Path) -> yaml.Node | None:
    """Return the YAML node tree of the file at `path`, in which scalars are still text."""
    # Tabs and no-break spaces are indistinguishable in an editor from the spaces that YAML requires.
    text = read_lines(path).getvalue().expandtabs(4).replace("\xa0", " ")
    try:
        return cast(yaml.Node | None, yaml.compose(text))
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise HalxError(f"{path.name} is not valid YAML: {cause}") from None


def _parse_document(
    root: yaml.Node | None, schema: Schema, base_directory: Path, source: str
) -> dict[str, Any]:
    """Convert a document's `root` node to settings. `source` names the document in errors."""
    if not isinstance(root, yaml.MappingNode):
        raise HalxError(f"{source}: expected lines of the form `key: value`, such as `samples: samples.tsv`.")
    try:
        return dict(_parse_node(root, schema, base_directory, source))
    except RecursionError:
        raise HalxError(f"{source}: a value refers to itself.") from None


def _parse_node(node: yaml.Node, schema: Schema, base_directory: Path, source: str) -> Any:
    """Convert `node` to the type that `schema` declares. A single value in place of an array becomes a list.

    YAML's implicit typing would convert the group `no` to False, and `010` to 8.
    """
    if isinstance(node, yaml.SequenceNode):
        return [_parse_node(item, schema.get("items", {}), base_directory, source) for item in node.value]
    if schema.get("type") == "array":
        return [_parse_node(node, schema.get("items", {}), base_directory, source)]
    if isinstance(node, yaml.ScalarNode):
        return _parse_scalar(node, schema, base_directory)
    properties = schema.get("properties", {})
    additional_schema = schema.get("additionalProperties") or {}
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key = str(key_node.value).strip()
        if key.lower() in properties:
            key = key.lower()
        if key in mapping:
            raise HalxError(f'{source}, line {key_node.start_mark.line + 1}: "{key}" is set twice. Keep one.')
        if value_node.tag != YAML_NULL_TAG:
            value_schema = properties.get(key, additional_schema)
            mapping[key] = _parse_node(value_node, value_schema, base_directory, source)
    return mapping


def _parse_scalar(node: yaml.ScalarNode, schema: Schema, base_directory: Path) -> Any:
    """Convert `node` to a keyword of `schema`, a path under `base_directory`, a string, a number or a boolean."""
    text = node.value.strip()
    for keyword in (*schema.get("words", ()), *schema.get("enum", ())):
        if isinstance(keyword, str) and keyword.lower() == text.lower():
            return keyword
    if schema.get("format") == "path":
        # Path.expanduser would raise for a file name that only starts with a tilde.
        return str(base_directory / os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111
    if schema.get("type") == "string":
        return text
    with suppress(ValueError):
        number = float(text)
        if math.isfinite(number):
            return int(number) if number.is_integer() and schema.get("type") != "number" else number
    return yaml.SafeLoader.bool_values.get(text.lower(), text)


def _merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`, merging nested mappings recursively."""
    merged = base | overrides
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_settings(base[key], value)
    return merged


def _apply_defaults(value: Any, schema: Schema) -> Any:
    """Return a copy of `value` in which each missing key has its default from `schema`, at every depth."""
    if isinstance(value, list):
        return [_apply_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    defaults = {key: subschema["default"] for key, subschema in properties.items() if "default" in subschema}
    return {key: _apply_defaults(item, properties.get(key, {})) for key, item in (defaults | value).items()}


def _find_schema_errors(config: Mapping[str, Any], config_schema: Schema) -> Iterator[str]:
    """Yield a message for each value of `config` that violates `config_schema`, and for each unknown key."""
    for error in Draft202012Validator(config_schema).iter_errors(config):
        key_path = ".".join(map(str, error.absolute_path))
        schema = cast(Schema, error.schema)
        if error.validator == "additionalProperties":
            properties = schema.get("properties", {})
            location = f" under {key_path}" if key_path else ""
            for key in cast(Mapping[str, Any], error.instance):
                if key not in properties:
                    yield f'unknown key "{key}"{location}.{format_suggestions(key, properties)}'
        elif error.validator == "pattern":
            yield f'{key_path}: "{error.instance}" is not allowed. {schema["description"]}'
        else:
            yield f"{key_path}: {error.message}."


def _find_input_errors(config: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message for each missing or conflicting key among those that name the cohort and its inputs."""
    if "simulation" in config:
        if "samples" in config or "panel" in config:
            yield '"simulation" writes its own sample sheet and panel. Remove it, or "samples" and "panel".'
    elif "samples" in config or "counts" not in config.get("variability", {}):
        required_keys = ["samples"] if "model" in config else ["samples", "panel"]
        for key in required_keys:
            if key not in config:
                yield f'"{key}" is missing. `halx init` drafts it.'
    if "name" not in config:
        yield '"name" is missing.'
