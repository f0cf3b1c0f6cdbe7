"""Seeded mutations of valid FCS files: each must be read and exported, or rejected with a `HalxError`."""

import gzip
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

import numpy as np

from halx.cohort.panel import Marker
from halx.cohort.spillover import has_spillover_matrix
from halx.errors import HalxError
from halx.io.events import open_events
from halx.io.fcs_writer import write_fcs_with_channels
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.fcs_files import build_fcs_bytes

# Replacements for a keyword's value. Their order determines each seed's mutation.
BOUNDARY_VALUES = [
    *(b"", b" "),
    *(b"0", b"1", b"-1", b"7", b"64", b"65", b"1999", b"199999999", b"4294967296", b"9" * 19, b"9" * 5000),
    *(b"1e308", b"1e-320", b"nan", b"inf"),
    *(b"0,0", b"1e308,1e308", b"400,1"),
    *(b"*", b"I", b"F", b"D", b"\xc2\xb2", b"\xff"),
    *(b"2,1,1,1,1,1,1", b"2,1,2,nan,0,0,1", b"2,1,2,1,1,1,1", b"1,9999999999,2", b"2,1,2,1e-300,0,0,1e-300"),
]
# The HEADER's three 8-byte fields for the end of TEXT and for the start and end of DATA.
OFFSET_FIELDS_START = 18
OFFSET_FIELDS_END = 42


def build_valid_files() -> list[bytes]:
    """Return the contents of valid FCS files that cover the versions, data types and byte orders."""
    spillover = {"$SPILLOVER": "2,FL1-A,FL2-A,1,0.2,0.1,1", "$BEGINSTEXT": 0, "$ENDSTEXT": 0, "$P1G": 1}
    amplification = {"$P1E": "4,0", "$P1R": 1024, "$P2G": 2, "$COM": ""}
    return [
        build_fcs_bytes(keywords=spillover),
        build_fcs_bytes(kind="D", order=">", delimiter="|", keywords={"SPILL": "2,1,2,1,0.2,0.1,1"}),
        build_fcs_bytes(kind="I", bits=16, version="2.0", keywords=amplification),
        build_fcs_bytes(
            kind="I",
            bits=[8, 24, 32],
            order=">",
            version="3.0",
            offsets=lambda start, end: (0, 0, start, end),
        ),
        build_fcs_bytes(kind="FDI", version="3.2", markers=["CD3", "Live/Dead", "TCRγδ"]),
    ]


def _corrupt_bytes(content: bytes, rng: Random) -> bytes:
    """Overwrite, delete, insert or truncate at a random offset of `content`."""
    offset = rng.randrange(len(content) + 1)
    length = rng.choice([1, 1, 2, 8, 64])
    prefix = content[:offset]
    suffix = content[offset + length :]
    return rng.choice(
        [
            prefix + rng.randbytes(length) + suffix,
            prefix + bytes(rng.choices(b"0123456789/|$, ", k=length)) + suffix,
            prefix + suffix,
            prefix + rng.randbytes(length) + content[offset:],
            prefix,
        ]
    )


def _replace_keyword_value(content: bytes, rng: Random) -> bytes:
    """Replace one keyword's value, and shift the HEADER's offsets so that the reader reaches the new value."""
    matches = list(re.finditer(rb"(?:\$\w+|SPILL)[/|]([^/|]*)", content))
    fields = [content[start : start + 8] for start in range(OFFSET_FIELDS_START, OFFSET_FIELDS_END, 8)]
    if not matches or not all(field.strip().isdigit() for field in fields):
        return content
    start, end = rng.choice(matches).span(1)
    replacement = rng.choice(BOUNDARY_VALUES)
    shift = len(replacement) - (end - start)
    shifted_fields = b"".join(b"%8d" % (offset + shift if offset else 0) for offset in map(int, fields))
    header = content[:OFFSET_FIELDS_START] + shifted_fields
    return header + content[OFFSET_FIELDS_END:start] + replacement + content[end:]


def mutate_file(valid_files: Sequence[bytes], seed: int) -> bytes:
    """Return one of `valid_files` after one to four mutations, sometimes gzip-compressed."""
    rng = Random(seed)
    content = rng.choice(valid_files)
    for _ in range(rng.choice([1, 1, 2, 4])):
        mutate = rng.choice([_corrupt_bytes, _replace_keyword_value])
        content = mutate(content, rng)
    if rng.random() < 0.15:
        content = gzip.compress(content, mtime=0)
        if rng.random() < 0.5:
            content = _corrupt_bytes(content, rng)
    return content


def _check_round_trip(path: Path) -> None:
    """Read, export and transform `path`; assert that the export is equal and the transformed cells are finite."""
    source = open_events(path)
    events = source.read_events()
    export_path = path.with_name("copy.fcs")
    write_fcs_with_channels(path, export_path, {})
    try:
        exported_events = open_events(export_path).read_events()
    except HalxError as error:
        raise AssertionError("the export cannot be read") from error
    assert np.array_equal(exported_events, events, equal_nan=True), "the export has different values"
    compensation = "file" if has_spillover_matrix(source.header) else "none"
    preparation = Preparation((Marker("first", source.channels[0]),), compensation)
    assert np.isfinite(SampleCells(path, preparation).read_cells()).all()


def run_mutations(seeds: Iterable[int], directory: Path) -> Counter[str]:
    """Write one mutated file per seed to `directory`, and count the outcomes.

    The keys are "read", "rejected", and a description of each other exception or `RuntimeWarning`.
    """
    valid_files = build_valid_files()
    path = directory / "mutated.fcs"
    outcomes: Counter[str] = Counter()
    for seed in seeds:
        path.write_bytes(mutate_file(valid_files, seed))
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            try:
                _check_round_trip(path)
                outcomes["read"] += 1
            except HalxError:
                outcomes["rejected"] += 1
            except Exception as error:
                outcomes[f"seed {seed}: {error!r:.150}"] += 1
    return outcomes
