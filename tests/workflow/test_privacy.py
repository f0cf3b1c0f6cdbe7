"""Values of the sample sheet that the user did not name reach no output."""

import re
import zipfile
import zlib
from base64 import b64decode
from contextlib import suppress

import anndata
import pandas as pd
import pytest

from halx.cohort.config import resolve_config
from halx.cohort.sample_sheet import read_samples
from halx.errors import HalxError
from halx.io.tables import read_result
from halx.pipeline.planning.cohort import Cohort
from halx.preprocessing.preparation import Preparation
from halx.statistics.comparisons.planning import build_designs

SECRET, PUBLIC = "Zqsecretx", "Zqpublicx"
COMPARISON = {"case": "a", "control": "b"}
IDENTIFIER_HEADINGS = [
    *("hospital_number", "Hospital No.", "HospitalID", "hospital code", "lab_id", "Lab number", "lab_nr"),
    *(
        "family_name",
        "Family Name",
        "FamilyName",
        "Surname",
        "First name",
        "initials",
        "Date of birth",
        "DOB",
    ),
    *("MRN", "NHS number", "accession", "postcode", "Patient name", "patient_id", "PID", "Donor #"),
]


def build_cohort(directory, columns, comparison=COMPARISON, row_step=1, **config):
    """Return the cohort of a sheet with `columns`, whose rows are reversed if `row_step` is -1."""
    table = pd.DataFrame({name: list(values) for name, values in columns.items()})
    table["sample"] = table["file"] = [f"s{index + 1}" for index in table.index]
    for name in table["file"]:
        (directory / name).touch()
    table[::row_step].to_csv(directory / "samples.csv", index=False)
    config = resolve_config(
        {"name": "x", "samples": "samples.csv", "panel": "panel.tsv", "comparison": comparison, **config}
    )
    return Cohort(config, read_samples(directory / "samples.csv"), Preparation(()))


def plan_for_job(cohort):
    """Return the first design of `cohort`, built from the sheet rows that jobs receive."""
    return build_designs(cohort.get_sheet_rows(), cohort.comparisons)[0]


def plan_from_values(cohort):
    """Return the first design of `cohort`, built from the sample sheet's original values."""
    rows = [{"sample": sample.name, **sample.columns} for sample in cohort.samples]
    return build_designs(rows, cohort.comparisons)[0]


@pytest.mark.parametrize("heading", IDENTIFIER_HEADINGS)
@pytest.mark.parametrize("samples_per_subject", [1, 2, 4])
def test_an_identifier_is_no_batch_or_block_and_reaches_no_job(tmp_path, heading, samples_per_subject):
    subjects = [index // samples_per_subject for index in range(24)]
    columns = {"group": "a" * 12 + "b" * 12, heading: [f"{SECRET}{subject}" for subject in subjects]}
    if samples_per_subject > 1:
        columns["subject"] = [f"p{subject}" for subject in subjects]
    cohort = build_cohort(tmp_path, columns)
    for design in (plan_for_job(cohort), plan_from_values(cohort)):
        assert (design.covariates, design.replicates.block_columns) == ({}, [])
    assert set(cohort.get_sheet_rows()[0]) <= {"sample", "subject", "group"}
    assert SECRET not in repr(
        (cohort.get_sheet_rows(), cohort.get_column("subject"), cohort.get_column(heading))
    )


@pytest.mark.parametrize("heading", ["family_name", "Family Name", "familyname", "surname"])
def test_subjects_with_one_surname_stay_independent(tmp_path, heading):
    columns = {"subject": "pqrstuvw", "group": "aaaabbbb", heading: ["Aa", "Aa", "Bb", "Bb", *"CCDE"]}
    assert len(set(plan_from_values(build_cohort(tmp_path, columns)).replicates.independent_codes)) == 8


@pytest.mark.parametrize("heading", ["site", "plate_id", "run", "hospital", "lab_id", "cage", "family_id"])
def test_a_guessed_batch_is_adjusted_for_under_codes(tmp_path, heading):
    columns = {"group": "ab" * 6, heading: [f"{SECRET} {letter}" for letter in "yyyyxxxxzzzz"]}
    cohort = build_cohort(tmp_path, columns)
    design = plan_for_job(cohort)
    assert list(design.covariates) == [heading]
    assert design.batch_codes == plan_from_values(cohort).batch_codes
    assert cohort.get_column(heading) == {
        f"s{number}": f"{heading}[{first_sample}]"
        for first_sample, numbers in {"s1": (1, 2, 3, 4), "s5": (5, 6, 7, 8), "s10": (9, 10, 11, 12)}.items()
        for number in numbers
    }


def test_codes_depend_on_neither_the_values_nor_the_row_order(tmp_path):
    columns = {"group": "aaaabbbb", "patient": "pqrstuvw", "cage": "ccddeeff"}
    expected = build_cohort(tmp_path, columns).get_sheet_rows()
    renamed = columns | {"patient": "wvutsrqp", "cage": "zzyyxxww"}
    cohort = build_cohort(tmp_path, renamed, row_step=-1)
    assert cohort.get_sheet_rows() == expected
    assert plan_for_job(cohort).replicates.independent_codes == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("comparison", "shared_columns"),
    [({"subject": "Patient", "covariates": ["Site"]}, []), ({}, ["Patient", "Site"])],
)
def test_named_columns_keep_their_values(tmp_path, comparison, shared_columns):
    columns = {"group": "abababab", "patient": "pqrstuvw", "site": "xxxxyyyy", "Center": "mmnnmmnn"}
    cohort = build_cohort(tmp_path, columns, COMPARISON | comparison, share={"columns": shared_columns})
    assert cohort.get_sheet_rows()[0].items() >= {"subject": "p", "site": "x", "centre": "m"}.items()


def test_a_column_that_may_number_patients_or_sites_is_asked_about(tmp_path):
    columns = {"group": "ab" * 8, "hospital_number": [str(70 + index // 4) for index in range(16)]}
    with pytest.raises(HalxError, match="may identify patients or sites"):
        plan_from_values(build_cohort(tmp_path, columns))
    as_sites = build_cohort(tmp_path, columns, COMPARISON | {"covariates": ["hospital_number"]})
    assert len(set(plan_for_job(as_sites).batch_codes)) == 4


def decode_file(path):
    """Return the file's bytes, followed by all that it holds in zip members, base64 and zlib streams."""
    parts = [path.read_bytes()]
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts += map(archive.read, archive.namelist())
    if path.suffix == ".h5ad":
        parts.append(anndata.read_h5ad(path).obs.to_csv().encode())
    if path.suffix == ".html":
        parts += [b64decode(text + b"==") for text in re.findall(rb"(?:[A-Za-z0-9+/]{4}){8,}", parts[0])]
    for stream in parts[1:] + re.split(rb"stream\r?\n", parts[0])[1:]:
        with suppress(zlib.error):
            parts.append(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(stream))
    # Without the padding of NumPy's UTF-32 and of a PDF's two-byte text, or the kerning between its letters.
    return re.sub(rb"\)\s-?[\d.]+\s\(", b"", b"".join(parts).replace(b"\0", b""))


def find_files_containing(directory, text):
    """Return the relative paths of the files under `directory` whose decoded content contains `text`."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix() for path in files if text.encode() in decode_file(path)}


def test_no_output_of_a_run_holds_a_value_that_the_user_did_not_name(project):
    sheet = pd.read_csv(project.directory / "data/samples.tsv", sep="\t").sort_values("group")
    sheet = sheet[["sample", "file", "group"]].assign(group=PUBLIC + sheet.group)
    indices = pd.RangeIndex(len(sheet))
    for heading in ("Patient name", "hospital_number", "lab_id", "MRN", "Date of birth", "initials"):
        sheet[heading] = SECRET + indices.astype(str)
    sheet["family_name"] = SECRET + (indices // 2).astype(str)
    sheet["site"] = SECRET + (indices % 2).astype(str)
    sheet["plate"] = SECRET + (indices % 3).astype(str)
    sheet.to_csv(project.directory / "data/private.tsv", sep="\t", index=False)
    comparison = {
        "case": f"{PUBLIC}lupus",
        "control": f"{PUBLIC}healthy",
        "ignore": ["plate"],
        "predict": True,
    }
    project.run(
        samples="data/private.tsv",
        comparison=comparison,
        export=["fcs", "anndata"],
        gating={"enabled": False},
        auc={"trees": 60},
    )
    results = project.get_results_directory()
    project.run_halx(
        "predict", results / "model.npz", f"data/{sheet.file.iloc[0]}", "--output", results / "new"
    )

    assert find_files_containing(results, SECRET) == set()
    # The named column shows that the search can read each format.
    suffixes = {name.rpartition(".")[2] for name in find_files_containing(results, PUBLIC)}
    assert suffixes >= {"html", "h5ad", "tsv", "pdf", "json"}
    design = project.read_table("design").iloc[0]
    assert (design.adjusted_for, design.blocks) == ("site", "")
    site_by_sample = sheet.set_index("sample").site
    for row in project.read_table("design_samples").itertuples():
        assert site_by_sample[row.batch.removeprefix("site[").removesuffix("]")] == site_by_sample[row.sample]
    assert len(read_result(results / "new/subject_scores.tsv")) == 1
