"""Parse the HEADER and TEXT segments of an FCS file: its keywords and segment offsets."""

import re
from itertools import repeat
from typing import IO, NamedTuple

from halx.errors import HalxError
from halx.io.limits import MAX_TEXT_BYTES
from halx.io.text import detect_encoding

HEADER_BYTES = 58
PADDING_CHARACTERS = " \0\t\r\n"
# A simulated file's $COM, by which a later run labels its figures as simulated.
SIMULATED_COMMENT = "Simulated by halx"
STANDARD_KEYWORD_PATTERN = re.compile(r"\$[A-Z][A-Z0-9]+", re.IGNORECASE)


class FcsSegments(NamedTuple):
    """A data set's keywords, in upper case, and the first and last bytes of TEXT and DATA according to HEADER.

    `keyword_spellings` maps each keyword to its letter case in the file.
    """

    keywords: dict[str, str]
    text_offsets: tuple[int, int]
    data_offsets: tuple[int, int]
    keyword_spellings: dict[str, str]


def parse_unsigned_integer(text: str | bytes) -> int:
    """Return the offset or count in `text`, or 0 if it is blank or not a number."""
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 40 else 0


def read_segments(stream: IO[bytes], dataset_offset: int = 0) -> FcsSegments:
    """Read the data set at byte `dataset_offset` of `stream`. The offsets returned are relative to that byte."""
    stream.seek(dataset_offset)
    header = stream.read(HEADER_BYTES)
    if not re.match(rb"FCS[123]\.\d", header):
        raise HalxError("is not an FCS file of version 2.0 to 3.2. Export it again from the instrument.")
    text_start, text_end, data_start, data_end = (
        parse_unsigned_integer(header[offset : offset + 8]) for offset in range(10, 42, 8)
    )
    if not 42 <= text_start < text_end:
        raise HalxError("its HEADER does not say where TEXT is, so the file is damaged. Export it again.")
    text_bytes = text_end - text_start + 1
    if text_bytes > MAX_TEXT_BYTES:
        raise HalxError(f"TEXT has {text_bytes:,} bytes, above the limit of {MAX_TEXT_BYTES:,}.")
    stream.seek(dataset_offset + text_start)
    text = stream.read(text_bytes)
    if len(text) < text_bytes - 1:
        raise HalxError("is cut short within its keywords. Copy or export it again.")
    original_keywords = parse_text_segment(text)
    keywords = _uppercase_keys(original_keywords)
    if supplemental_keywords := _read_supplemental_text(stream, keywords, text[:1], dataset_offset):
        original_keywords = supplemental_keywords | original_keywords
        keywords = _uppercase_keys(original_keywords)
    spellings = dict(zip(map(str.upper, original_keywords), original_keywords, strict=True))
    return FcsSegments(keywords, (text_start, text_end), (data_start, data_end), spellings)


def parse_text_segment(text: bytes) -> dict[str, str]:
    """Return the keywords and values of the TEXT segment `text`, whose first byte is its delimiter.

    A doubled delimiter is an empty value after a keyword, and an escaped delimiter within a value.
    """
    delimiter = text[:1].decode("latin-1")
    if text.isascii():
        tokens = text[1:].decode("ascii").split(delimiter)
    else:
        tokens = list(map(_decode_token, text[1:].split(text[:1])))
    keywords = _pair_tokens(tokens, delimiter, repair=False)
    # A standard keyword among the values indicates a delimiter that the writer did not escape.
    if any(value[:1] == "$" for value in keywords.values()):
        repaired_keywords = _pair_tokens(tokens, delimiter, repair=True)
        return max(keywords, repaired_keywords, key=_count_standard_keywords)
    return keywords


def _uppercase_keys(keywords: dict[str, str]) -> dict[str, str]:
    """Return `keywords` with its keys in upper case."""
    return dict(zip(map(str.upper, keywords), keywords.values(), strict=True))


def _read_supplemental_text(
    stream: IO[bytes], keywords: dict[str, str], delimiter: bytes, dataset_offset: int
) -> dict[str, str]:
    """Return the keywords of the supplemental TEXT segment that `keywords` locate in `stream`, if there is one."""
    start = parse_unsigned_integer(keywords.get("$BEGINSTEXT", ""))
    end = parse_unsigned_integer(keywords.get("$ENDSTEXT", ""))
    if not (0 < end - start < MAX_TEXT_BYTES and 0 < start < 2**40):
        return {}
    stream.seek(dataset_offset + start)
    text = stream.read(end - start + 1)
    # Some instruments store a settings archive in this segment, instead of keywords.
    return parse_text_segment(text) if text[:1] == delimiter else {}


def _count_standard_keywords(keywords: dict[str, str]) -> int:
    """Return the number of `keywords` that start with $."""
    return sum(key[0] == "$" for key in keywords)


def _pair_tokens(tokens: list[str], delimiter: str, repair: bool) -> dict[str, str]:
    """Return the keywords and values that alternate in `tokens`, a TEXT segment split at `delimiter`.

    With `repair`, a token that would take a standard keyword as its value continues the previous value instead.
    """
    if not repair and all(tokens[:-1:2]):  # fast path, for a segment without escaped delimiters
        keys = map(str.strip, tokens[::2])
        values = map(str.strip, tokens[1::2], repeat(PADDING_CHARACTERS))
        keywords = dict(zip(keys, values, strict=False))
        keywords.pop("", None)
        return keywords
    keywords = {}
    key = ""
    index = 0
    last_index = len(tokens) - 1
    while index < last_index:
        key_token, value = tokens[index : index + 2]
        if repair and key_token[:1] != "$" and key and STANDARD_KEYWORD_PATTERN.fullmatch(value):
            keywords[key] = (keywords[key] + delimiter + key_token).strip()
            index += 1
            continue
        index += 2
        value_parts = [value]
        while index < last_index and not tokens[index]:
            value_parts.append(tokens[index + 1])
            index += 2
        key = key_token.strip()
        keywords[key] = delimiter.join(value_parts).strip(PADDING_CHARACTERS)
    keywords.pop("", None)
    return keywords


def _decode_token(token: bytes) -> str:
    """Decode `token` as UTF-8, which FCS 3.1 requires, or as Latin-1: earlier versions specify no encoding."""
    return token.decode() if token.isascii() else str(detect_encoding(token, ["utf_8", "latin_1"]))
