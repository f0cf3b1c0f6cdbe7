"""The settings dataclasses, against the workflow's config schema."""

from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from halx.errors import HalxError
from halx.hal import settings
from halx.hal.settings import EmbeddingSettings, LinkageSettings

SCHEMA_PATH = Path(__file__).parents[2] / "workflow/schemas/hal.schema.yaml"
SCHEMA = yaml.safe_load(SCHEMA_PATH.read_text())["properties"]


def get_schema_defaults(section):
    """Return the default of each key in the schema's `section`."""
    return {key: definition["default"] for key, definition in SCHEMA[section]["properties"].items()}


def test_schema_and_dataclasses_have_the_same_defaults_and_choices():
    assert get_schema_defaults("embedding") == asdict(EmbeddingSettings())
    assert get_schema_defaults("linkage") == asdict(LinkageSettings())
    assert get_schema_defaults("downsample") == {"cells": settings.DEFAULT_DOWNSAMPLE_CELLS}
    assert SCHEMA["scaling"]["default"] == settings.DEFAULT_SCALING
    assert tuple(SCHEMA["scaling"]["enum"]) == settings.SCALING_METHODS
    assert tuple(SCHEMA["embedding"]["properties"]["method"]["enum"]) == settings.EMBEDDING_METHODS
    assert tuple(SCHEMA["linkage"]["properties"]["classifier"]["enum"]) == settings.CLASSIFIER_NAMES


@pytest.mark.parametrize(
    ("section", "settings_type"), [("embedding", EmbeddingSettings), ("linkage", LinkageSettings)]
)
def test_dataclasses_enforce_the_schema_limits(section, settings_type):
    for key, definition in SCHEMA[section]["properties"].items():
        if "minimum" in definition:
            settings_type(**{key: definition["minimum"]})
        if "maximum" in definition:
            settings_type(**{key: definition["maximum"]})
            with pytest.raises(HalxError, match="at most"):
                settings_type(**{key: definition["maximum"] + 1})
        invalid_value = definition["minimum"] - 1 if "minimum" in definition else "no"
        with pytest.raises(HalxError):
            settings_type(**{key: invalid_value})
