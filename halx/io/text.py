"""Decode and parse the text files and workbooks that users supply."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from halx.errors import HalxError
from halx.io.limits import MAX_TABLE_BYTES
from halx.io.streams import open_binary_stream
from halx.io.workbook import UNCOMPUTED_FORMULA, read_worksheet_text

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
THOUSANDS_REGEX = r"[+-]?[1-9]\d{0,2},\d{3}"
SPREADSHEET_ERROR_PATTERN = re.compile(r"#(N/?A|NV|[A-Z/0]+[!?])")
MISSING_VALUE_TOKENS = frozenset({"", "na", "nan", "n/a", "#n/a", "null"})
TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ZIP_SIGNATURE = b"PK\x03\x04"
#: The maximum number of title, comment and empty rows above a header.
MAX_HEADER_SEARCH_ROWS = 50


def detect_encoding(content: bytes, encodings: list[str]) -> CharsetMatch | None:
    """Return `content` decoded with the first of `encodings` that is valid for it, or None.

    Only one character is scored for plausibility. With more, "IFNÎ³" would score better than "IFNγ".
    """
    from charset_normalizer import from_bytes

    matches = from_bytes(
        content, steps=1, chunk_size=1, threshold=inf, cp_isolation=encodings, preemptive_behaviour=False
    )
    return matches.best()


def decode_text(path: Path, content: bytes) -> tuple[str, str]:
    """Return `content` as text, and the name of its encoding. `path` names the file in errors."""
    match = detect_encoding(content, TEXT_ENCODINGS)
    if match is None or "\0" in str(match):
        raise HalxError(f"{path}: is not text. Save it as CSV (UTF-8).")
    return str(match), match.encoding


def detect_delimiter(line: str) -> str:
    """Return the field delimiter of `line`: a tab, semicolon, vertical bar or comma."""
    sniffer = csv.Sniffer()
    # Names contain commas more often than semicolons, and never tabs.
    sniffer.preferred = ["\t", ";", "|", ","]
    # The appended comma gives a single column a delimiter.
    return sniffer.sniff(line[:2000].strip("\r\n").replace("'", "") + ",", "\t;|,").delimiter


def parse_delimited_rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the stripped fields of each row in `lines`. `path` names the file in errors."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for fields in reader:
            yield [field.strip() for field in fields]
    except csv.Error as error:
        raise HalxError(f"{path}, row {reader.line_num}: {error}. Look for an unclosed quote.") from None


def parse_line(path: Path, line: str, delimiter: str | None = None) -> list[str]:
    """Return the stripped fields of `line`, split at `delimiter` or at the delimiter detected in `line`."""
    return next(parse_delimited_rows(path, [line], delimiter or detect_delimiter(line)), [])


def read_bytes(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> bytes:
    """Return the decompressed content of the file at `path`, or raise if it exceeds `max_bytes`."""
    content = bytearray()
    with open_binary_stream(path) as stream:
        # A single read would allocate `max_bytes`, whatever the file's size.
        while len(content) <= max_bytes and (chunk := stream.read(2**20)):
            content += chunk
    if len(content) > max_bytes:
        raise HalxError(f"{path}: is larger than {max_bytes:,} bytes, the limit for this table.")
    return bytes(content)


def read_lines(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> StringIO:
    """Return the lines of the file at `path`, of at most `max_bytes`. A workbook gives tab-separated text."""
    content = read_bytes(path, max_bytes)
    if content.startswith(ZIP_SIGNATURE):
        return StringIO(read_worksheet_text(path, content, max_bytes), newline="")
    text, _ = decode_text(path, content)
    return StringIO(text, newline="")


def parse_number(text: str) -> float:
    """Parse `text`, which may have a decimal point or comma. Raise ValueError if it is invalid or ambiguous."""
    if re.fullmatch(THOUSANDS_REGEX, text.replace(".", ",")):
        as_integer = text[:-4] + text[-3:]
        as_decimal = float(text.replace(",", "."))
        raise ValueError(f'"{text}" could be {as_integer} or {as_decimal:g}; write which')
    if not NUMBER_PATTERN.fullmatch(text):
        raise ValueError(f'"{text}" is not a number')
    return float(text.replace(",", "."))


def describe_missing_value(text: str, check_missing_tokens: bool = True) -> str:
    """Return the end of an error message if the non-empty `text` represents a missing value, or else "".

    Spreadsheet errors always do. Tokens such as NA do if `check_missing_tokens` is set.
    """
    if text == UNCOMPUTED_FORMULA:
        return "is a formula with no stored value. Open the workbook and save it again, or type the value"
    is_missing_token = check_missing_tokens and text and text.casefold() in MISSING_VALUE_TOKENS
    if is_missing_token or SPREADSHEET_ERROR_PATTERN.fullmatch(text):
        return f'is "{text}", which is no value. Fill it in'
    return ""
