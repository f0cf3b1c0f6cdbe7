"""Designs from sample sheets and the config's comparisons, and the errors for invalid ones."""

import subprocess
import sys

import numpy as np
import pytest

from halx.cohort.sample_sheet import read_samples
from halx.errors import HalxError
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.permutation import select_testable_units

COMPARISON = {"column": "group", "case": "a", "control": "b"}


def build_sheet(**columns):
    """Return sample sheet rows from `columns`, each a list or a string of one-letter values."""
    return [
        {"sample": f"s{index}", **dict(zip(columns, values, strict=True))}
        for index, values in enumerate(zip(*columns.values(), strict=True))
    ]


def build_units(**columns):
    """Return the experimental units of COMPARISON in a sheet with these `columns`."""
    (design,) = build_designs(build_sheet(**columns), COMPARISON)
    return ExperimentalUnits.from_design(design)


def test_two_samples_of_a_subject_in_one_group_are_one_unit_and_not_a_pair():
    (design,) = build_designs(build_sheet(subject="112233445566", group="aaaaaabbbbbb"), COMPARISON)
    units = ExperimentalUnits.from_design(design, np.ones(12, bool))
    assert not design.is_paired
    assert units.average_samples(np.arange(12.0)).tolist() == [0.5, 2.5, 4.5, 6.5, 8.5, 10.5]


def test_subjects_in_both_groups_are_paired_and_no_sample_is_excluded():
    (design,) = build_designs(build_sheet(subject="uvwxyzpquv", group="aaaabbbbbb"), COMPARISON)
    assert design.pairing == "partly paired"
    assert len(design.sample_rows) == 10
    assert design.excluded_rows == []


def test_a_pair_is_dropped_if_one_of_its_samples_lacks_the_population():
    rows = build_sheet(subject="11223344", group="abababab")
    (design,) = build_designs(rows, COMPARISON | {"paired": True})
    assert select_testable_units(design, np.arange(8) != 2).sample_rows.tolist() == [0, 1, 4, 5, 6, 7]


def test_paired_false_distinguishes_subjects_that_are_numbered_within_groups():
    (design,) = build_designs(build_sheet(subject="123123", group="aaabbb"), COMPARISON | {"paired": False})
    assert design.pairing == "unpaired"
    assert len(set(design.subject_codes)) == 6


@pytest.mark.parametrize("heading", ["patient", "Patient ID", "Mouse no.", "donor", "PTID"])
def test_the_subject_column_is_recognised_by_its_aliases(tmp_path, heading):
    lines = [f"sample,file,group,{heading}"]
    for index in range(16):
        (tmp_path / f"{index}.fcs").touch()
        lines.append(f"s{index},{index}.fcs,{'ab'[index // 8]},p{index // 2}")
    (tmp_path / "samples.csv").write_text("\n".join(lines))
    rows = [{"sample": sample.name, **sample.columns} for sample in read_samples(tmp_path / "samples.csv")]
    (design,) = build_designs(rows, COMPARISON)
    assert design.count_subjects(is_case=True) == 4
    assert design.count_subjects(is_case=False) == 4


@pytest.mark.parametrize(
    ("settings", "subject_count", "independent_count"),
    [({"subject": "who"}, 6, 6), ({"blocks": ["who"]}, 12, 6), ({"ignore": ["who"]}, 12, 12)],
)
def test_a_column_with_repeated_values_gets_its_configured_role(settings, subject_count, independent_count):
    (design,) = build_designs(build_sheet(group="aaaaaabbbbbb", who="ppqqrrssttuu"), COMPARISON | settings)
    assert len(set(design.subject_codes)) == subject_count
    assert len(set(design.replicates.independent_codes)) == independent_count


def test_sites_and_litters_that_contain_both_groups_are_covariates():
    rows = build_sheet(group="aaaabbbb", centre="xxxyyyyx", litter="pqpqpqpq", sex="fmffmfmm")
    (design,) = build_designs(rows, COMPARISON)
    assert list(design.covariates) == ["centre", "litter"]


def test_each_config_entry_is_matched_to_its_kind():
    rows = build_sheet(
        group="aabbcc" * 3,
        subject=[f"p{index // 2}" for index in range(18)],
        visit="xy" * 9,
        age=[str(20 + index // 2) for index in range(18)],
        died=["Yes"] * 14 + ["0"] * 4,
    )
    change_entry = COMPARISON | {"change": {"column": "Visit", "from": "X", "to": "y"}}
    entries = [{"control": "b"}, {"column": "age"}, change_entry, {"time": "age", "event": "died"}]
    designs = build_designs(rows, entries)
    assert [(design.name, design.kind.name, design.config_index) for design in designs] == [
        ("group: a v b", "groups", 0),
        ("group: c v b", "groups", 0),
        ("group: all levels", "levels", 0),
        ("age", "number", 1),
        ("group: a v b, x to y", "change", 2),
        ("survival: age", "survival", 3),
    ]
    *_, change_design, survival_design = designs
    assert change_design.term == [0, 1, 0, 0] * 3
    assert survival_design.count_subjects(is_case=True) == 7


def test_a_space_separates_thousands_and_an_ambiguous_point_is_rejected():
    days = ["90", "850", "400", "20", "30"]
    (design,) = build_designs(build_sheet(days=[*days, "1 100"]), {"column": "days"})
    assert design.term[-1] == 1100
    with pytest.raises(HalxError, match=r"could be 1100 or 1\.1"):
        build_designs(build_sheet(days=[*days, "1.100"]), {"column": "days"})


def test_samples_with_a_missing_number_are_excluded():
    (design,) = build_designs(build_sheet(age=[*"123456", "", "NA"]), {"column": "age"})
    assert design.excluded_rows == [6, 7]


@pytest.mark.parametrize("third_level", ["PR", "ctrl2", "case+", "HD"])
def test_a_distinct_third_level_is_excluded_and_not_reported_as_a_misspelling(third_level):
    rows = build_sheet(group=["case"] * 3 + ["ctrl"] * 3 + [third_level])
    (design,) = build_designs(rows, {"case": "case", "control": "ctrl"})
    assert design.excluded_rows == [6]


def test_permutations_exchange_whole_cages():
    units = build_units(group="aaaaabbbb", cage="pppqqrrss")
    permutations = units.sample_permutations(200, np.random.default_rng(0))
    assignments = {"".join(np.where(is_case, "a", "b")) for is_case in units.is_case[permutations]}
    assert assignments == {"aaaaabbbb", "aaabbaabb", "aaabbbbaa", "bbbaaaabb", "bbbaabbaa", "bbbbbaaaa"}


@pytest.mark.parametrize(
    ("columns", "attribute"),
    [({"subject": "ppqqrrss"}, "subject_codes"), ({"batch": "xxxxyyyy"}, "batch_codes")],
)
def test_permutations_stay_within_pairs_and_batches(columns, attribute):
    units = build_units(group="abababab", **columns)
    codes = getattr(units, attribute)
    permutations = units.sample_permutations(50, np.random.default_rng(0))
    assert (codes[permutations] == codes).all()
    assert permutations.std(axis=0).all()


def test_each_stratum_has_its_design_without_the_other_levels():
    rows = build_sheet(group="aaabbbc" * 2, tissue="x" * 7 + "y" * 7)
    designs = build_designs(rows, COMPARISON | {"within": "Tissue", "case": "A"})
    rows_by_stratum = [(design.stratum, design.sample_rows) for design in designs]
    assert rows_by_stratum == [("x", [*range(6)]), ("y", [*range(7, 13)])]


def test_levels_are_compared_as_text():
    rows = build_sheet(group=["1", "01", "1.0"] * 3)
    (design,) = build_designs(rows, COMPARISON | {"case": "01", "control": "1"})
    assert design.sample_rows == [0, 1, 3, 4, 6, 7]


def test_a_numeric_covariate_in_a_small_study_is_one_linear_term_with_either_decimal_mark():
    rows = build_sheet(group="aaabbb", age=["20", "30,0", "60", "40.0", "50", "20"], sex="fmffmm")
    (design,) = build_designs(rows, COMPARISON | {"covariates": ["age", "sex"]})
    assert design.covariates["age"] == [[0, 0.25, 1, 0.5, 0.75, 0]]
    assert len(design.covariates["sex"]) == 2


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"grop": "aaabbb"}, {}, 'no column "group". Closest: "grop"'),
        ({"group": "aaaccc"}, {}, 'has "b" in "group", which holds "a", "c"'),
        ({"group": "aaabbb"}, {"control": "A"}, 'both "a"'),
        ({"group": "aaAbbb"}, {}, 'written both "a" and "A"'),
        ({"group": [*"aaabbb", ""]}, {}, "blank for s6"),
        ({"group": "aaaabb"}, {}, "at least 3 subjects"),
        ({"group": "aaabbb", "subject": "111222"}, {}, "found 1 and 1"),
        ({"group": "aaabbb", "subject": "123123"}, {}, "`paired: false`"),
        ({"group": "aaaabbb", "subject": [f"P{digit}" for digit in "1234123"]}, {}, "counts from 1"),
        ({"group": "aaabbb"}, {"paired": True}, "is in two groups"),
        ({"group": "aaabbb"}, {"control": ""}, "`control` is missing"),
        ({"group": "aaabbb"}, {"time": "group"}, "survival needs both"),
        ({"group": "aaaaaabbbbbb", "who": "ppqqrrssttuu"}, {}, "`subject: who`"),
        ({"group": "aaaabbbb", "cage": "11221122"}, {}, "give each cage its own name"),
        ({"group": "aaabbb", "cage": "pppqqq"}, {}, "put cage under `ignore`"),
        ({"group": "aaabbb", "centre": "pppqqq"}, {}, '"centre" is confounded'),
        ({"group": [*"aaabbb", "a."]}, {}, '"a." in the rows of s6'),
        (
            {"group": ["ctrl"] * 3 + [*"aaa", "crtl"]},
            {"control": "ctrl"},
            'rows of s6, which looks like a misspelling of "ctrl"',
        ),
        ({"group": "aaabbb"}, {"covariates": ["group"]}, "is compared"),
        ({"group": "aaaabbbb", "stage": "12123434"}, {"covariates": ["stage"]}, '"stage" is confounded'),
        ({"group": "aaabbb", "batch": "112333"}, {}, '"batch" is confounded'),
        ({"group": "ababab", "batch": "121212", "subject": "ppqqrr"}, {}, '"batch" is confounded'),
        ({"group": "aaabbb", "sex": "fffmmm"}, {"covariates": ["sex"]}, '"sex" is confounded'),
        (
            {"group": "aaabbb", "x": "123123", "y": "234123"},
            {"covariates": ["x", "y"]},
            '"x" together with "y"',
        ),
        ({"group": "aaabbb", "age": [*"12345", "old"]}, {"covariates": ["age"]}, 'mixes numbers with "old"'),
        ({"group": "aaabbb", "age": [*"12345", "NA"]}, {"covariates": ["age"]}, '"age" of sample s5 is "NA"'),
        (
            {"group": "aaabbb", "dose": [*"12345", "1,000"]},
            {"covariates": ["dose"]},
            'of sample s5 is "1,000"',
        ),
        (
            {"group": "aaabbb" * 2, "tissue": "xxxxxxyyyyyy", "batch": "121212111222"},
            {"within": "tissue"},
            'confounded with "group" in tissue y',
        ),
    ],
)
def test_an_invalid_comparison_raises_an_error_that_names_the_cause(columns, settings, message):
    with pytest.raises(HalxError, match=message):
        build_designs(build_sheet(**columns), COMPARISON | settings)


def test_planning_does_not_import_numpy():
    code = (
        "import sys, halx.pipeline.planning.loading, halx.statistics.comparisons.registry as registry; "
        "registry.list_comparison_kinds(); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
