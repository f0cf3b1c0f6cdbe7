"""Parse the keywords that describe the DATA segment: each channel's storage and scaling, and the offsets."""

import math
from functools import lru_cache
from typing import NamedTuple

from halx.errors import HalxError
from halx.io.fcs.text_segment import HEADER_BYTES, FcsSegments, parse_unsigned_integer
from halx.io.limits import MAX_CHANNELS, MAX_EVENTS

FLOAT_BYTES = {"F": 4, "D": 8}  # by $DATATYPE


class ChannelFormat(NamedTuple):
    """How one channel's values are stored, and how they are converted to scale values."""

    is_float: bool
    byte_width: int
    bit_mask: int = 0  # the significant bits of an integer
    decades_per_step: float = 0.0  # 0 for a linear channel
    scale_factor: float = 1.0  # a logarithmic channel's scale value at 0, or 1 / gain


def parse_positive_number(text: str) -> float:
    """Return `text` as a float if it is a finite positive number, or else 0."""
    try:
        value = float(text)
    except ValueError:
        return 0.0
    return value if 0 < value < math.inf else 0.0


def parse_channel_count(keywords: dict[str, str]) -> int:
    """Return $PAR from `keywords`. Raise if it is invalid or too large, or if $MODE is not list mode."""
    channel_count = parse_unsigned_integer(keywords.get("$PAR", ""))
    if not channel_count:
        raise HalxError("$PAR does not give the number of channels, so the file is damaged. Export it again.")
    if channel_count > MAX_CHANNELS:
        raise HalxError(f"has {channel_count:,} channels, above the limit of {MAX_CHANNELS:,}.")
    if keywords.get("$MODE", "L").upper() != "L":
        raise HalxError("holds histograms, not events. Export it in list mode.")
    return channel_count


def parse_byte_order(keywords: dict[str, str]) -> str:
    """Return $BYTEORD from `keywords` in NumPy's notation: "<" for little-endian, ">" for big-endian."""
    byte_order = keywords.get("$BYTEORD", "").replace(" ", "")
    if byte_order and "1,2,3,4,5,6,7,8".startswith(byte_order):
        return "<"
    if byte_order and "8,7,6,5,4,3,2,1".endswith(byte_order):
        return ">"
    raise HalxError(f'$BYTEORD is "{byte_order[:20]}", neither 1,2,3,4 nor 4,3,2,1. Export it as FCS 3.1.')


def parse_channel_format(keywords: dict[str, str], channel_number: int) -> ChannelFormat:
    """Return the format that `keywords` declare for the 1-based `channel_number`."""
    prefix = f"$P{channel_number}"
    data_type = keywords.get(prefix + "DATATYPE") or keywords.get("$DATATYPE", "")
    parameter_values = (keywords.get(prefix + suffix, "") for suffix in "BEGRN")
    return _build_channel_format(channel_number, data_type.upper(), *parameter_values)


@lru_cache(maxsize=MAX_CHANNELS)  # a cohort's files mostly have the same channels
def _build_channel_format(
    channel_number: int,
    data_type: str,
    bits_text: str,
    amplification_text: str,
    gain_text: str,
    range_text: str,
    channel_name: str,
) -> ChannelFormat:
    """Return a channel's format from its `data_type` and the text of its $PnB, $PnE, $PnG, $PnR and $PnN."""
    bit_count = parse_unsigned_integer(bits_text)
    is_float = data_type in FLOAT_BYTES
    is_supported = (
        bit_count == 8 * FLOAT_BYTES[data_type] if is_float else data_type == "I" and 0 < bit_count <= 64
    )
    if not is_supported:
        raise HalxError(
            f'channel {channel_number} has data type "{data_type[:9]}" and {bit_count} bits; halx reads integers, '
            "32-bit floats and 64-bit doubles. Export it as FCS 3.1."
        )
    decades_text, _, log_offset_text = amplification_text.partition(",")
    decades = parse_positive_number(decades_text)
    gain = 1.0
    if not decades and channel_name.casefold() != "time":
        gain = parse_positive_number(gain_text) or 1.0
    if is_float:
        return ChannelFormat(True, bit_count // 8, scale_factor=1 / gain)

    channel_range = parse_positive_number(range_text)
    if decades and not channel_range:
        raise HalxError(
            f"channel {channel_number} is logarithmic but $P{channel_number}R gives no range. Export it again."
        )
    significant_bits = bit_count
    if channel_range > 1:
        significant_bits = min(bit_count, (math.ceil(channel_range) - 1).bit_length())
    byte_width = (bit_count + 7) // 8
    bit_mask = 2**significant_bits - 1
    if decades:
        log_offset = parse_positive_number(log_offset_text) or 1.0
        return ChannelFormat(False, byte_width, bit_mask, decades / channel_range, log_offset)
    return ChannelFormat(False, byte_width, bit_mask, scale_factor=1 / gain)


def locate_events(segments: FcsSegments, record_bytes: int) -> tuple[int, int]:
    """Return the byte offset of the DATA segment and its event count, for events of `record_bytes`.

    HEADER and TEXT each declare a pair of offsets. The first pair that is consistent with $TOT is used.
    """
    keywords = segments.keywords
    text_start, text_end = segments.text_offsets
    keyword_offsets = (
        parse_unsigned_integer(keywords.get("$BEGINDATA", "")),
        parse_unsigned_integer(keywords.get("$ENDDATA", "")),
    )
    spans = [
        (start, end - start + 1)
        for start, end in (segments.data_offsets, keyword_offsets)
        if HEADER_BYTES <= start <= end and (start >= text_end or end <= text_start)
    ]
    stored_count = spans[0][1] // record_bytes if spans else 0
    # $TOT is optional in FCS 2.0.
    declared_count = parse_unsigned_integer(keywords["$TOT"]) if keywords.get("$TOT") else stored_count
    if declared_count > MAX_EVENTS:
        raise HalxError(f"has {declared_count:,} events, above the limit of {MAX_EVENTS:,}. Split it.")
    # Many writers end DATA one byte late, and a few pad it.
    for tolerance_bytes in (2, record_bytes):
        for start, length in spans:
            if 0 <= length - declared_count * record_bytes < tolerance_bytes:
                return start, declared_count
    if declared_count == stored_count == 0:
        return 0, 0
    raise HalxError(
        f"$TOT gives {declared_count:,} events but DATA holds {stored_count:,}. Copy or export the file again."
    )
