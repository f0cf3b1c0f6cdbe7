"""The contract that every comparison kind in the registry must meet."""

import re
import shutil
from dataclasses import asdict
from string import Formatter

import pytest

from halx.locations import PACKAGE_DIRECTORY, WORKFLOW_ROOT
from halx.pipeline import digests
from halx.statistics.comparisons.registry import get_comparison_kind, list_comparison_kinds

KINDS = list_comparison_kinds()
LEVEL_FIELDS = {"case", "control"}
PAGE_FIELDS = {*LEVEL_FIELDS, "earlier_visit", "later_visit"}
CLAIM_FIELDS = {
    *PAGE_FIELDS,
    "marker",
    "auc",
    "difference",
    "ratio",
    "direction",
    "higher_level",
    "lower_level",
}
# The placeholders that the code which prints each label supplies, besides `column`.
SUPPLIED_FIELDS = {
    "test_method": {"hypotheses"},
    "test_details": {"hypotheses"},
    "methods_sentence": PAGE_FIELDS,
    "abundance_claim": CLAIM_FIELDS,
    "state_claim": CLAIM_FIELDS,
    "auc_claim": CLAIM_FIELDS,
    "ratio_name": PAGE_FIELDS,
    "mean_name": PAGE_FIELDS,
    "typical_effect_claim": {*PAGE_FIELDS, "ratio"},
    "pregate_claim": {*LEVEL_FIELDS, "case_percent", "control_percent"},
}


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def kind(request):
    """Return each registered kind in turn."""
    return request.param


@pytest.fixture(scope="module")
def package_copy(tmp_path_factory):
    """Return an editable copy of the package, with only the modules of `halx.statistics`."""
    package_directory = tmp_path_factory.mktemp("source") / "halx"
    shutil.copytree(
        PACKAGE_DIRECTORY / "statistics",
        package_directory / "statistics",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return package_directory


def test_the_documented_kinds_are_discovered():
    assert {kind.name for kind in KINDS} >= {"groups", "levels", "number", "change", "survival"}


def test_a_kinds_name_is_unique(kind):
    assert get_comparison_kind(kind.name) == kind


def test_labels_use_only_the_placeholders_that_are_supplied(kind):
    for label, template in asdict(kind.labels).items():
        fields = {field for _, field, _, _ in Formatter().parse(template) if field}
        assert fields <= {"column", *SUPPLIED_FIELDS.get(label, ())}, label


def test_a_kind_has_an_auc_claim_exactly_if_it_has_an_auc(kind):
    assert bool(kind.labels.auc_claim) == kind.has_auc


def test_editing_a_kinds_module_changes_the_differential_jobs_key(kind, package_copy, monkeypatch):
    monkeypatch.setattr(digests, "PACKAGE_DIRECTORY", package_copy)
    script = WORKFLOW_ROOT / "workflow" / "scripts" / "differential.py"
    original_digest = digests.DigestCache({}).summarise_source(script).digest
    module_path = package_copy.parent / f"{type(kind).__module__.replace('.', '/')}.py"
    module_path.write_bytes(module_path.read_bytes() + b"\nEDITED = True\n")
    assert digests.DigestCache({}).summarise_source(script).digest != original_digest


def test_no_script_or_template_of_the_page_compares_a_kinds_name(kind):
    comparison_pattern = re.compile(rf"""kind\s*[!=]==?\s*["']{kind.name}["']""")
    paths = [
        *PACKAGE_DIRECTORY.glob("report/scripts/*.js"),
        *PACKAGE_DIRECTORY.glob("report/templates/*.html"),
    ]
    assert paths
    assert [path.name for path in paths if comparison_pattern.search(path.read_text(encoding="utf-8"))] == []
