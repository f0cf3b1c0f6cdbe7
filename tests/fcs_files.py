"""FCS files built byte by byte from the standard, independently of halx's own writer."""

import numpy as np

DEFAULT_EVENTS = np.array([[1, 10, 100], [2, 20, 200], [3, 30, 300], [4, 40, 400]], dtype=float)
DEFAULT_MARKERS = ("CD3", "CD4", "CD8")
TEXT_START = 64
DATA_ALIGNMENT = 256


def encode_data_segment(values, data_types, bit_counts, byte_order):
    """Return the DATA segment for the (events, channels) `values`, with a data type and bit count per channel."""
    fields = []
    for column_values, data_type, bit_count in zip(np.asarray(values).T, data_types, bit_counts, strict=True):
        byte_count = (bit_count + 7) // 8
        stored_values = column_values.astype("<u8" if data_type == "I" else f"<f{byte_count}")
        field = stored_values.view(np.uint8).reshape(len(column_values), stored_values.itemsize)[
            :, :byte_count
        ]
        fields.append(field if byte_order == "<" else field[:, ::-1])
    return np.hstack(fields).tobytes()


def build_fcs_bytes(
    values=DEFAULT_EVENTS,
    markers=DEFAULT_MARKERS,
    channels=None,
    *,
    kind="F",
    bits=None,
    order="<",
    version="3.1",
    keywords=None,
    offsets=lambda start, end: (start, end, start, end),
    edit=lambda text: text,
    delimiter="/",
    encoding="utf-8",
):
    """Return an FCS file with the (events, channels) `values`, the $PnS `markers` and the $PnN `channels`.

    `kind` is the data type and `bits` the $PnB, for all channels or for each. `order` is the byte order.
    `keywords` overrides the defaults, and a value of None removes one. `edit` modifies the bytes of TEXT.
    `offsets` maps the true first and last byte of DATA to those that HEADER, then TEXT, will declare.
    """
    event_count, channel_count = np.shape(values)
    data_types = list(kind) if len(kind) > 1 else [kind] * channel_count
    if not isinstance(bits, list):
        bits = [bits or (64 if data_type == "D" else 32) for data_type in data_types]
    data_segment = encode_data_segment(values, data_types, bits, order)
    default_keywords = {
        "$BYTEORD": "1,2,3,4" if order == "<" else "4,3,2,1",
        "$DATATYPE": data_types[0],
        "$MODE": "L",
        "$PAR": channel_count,
        "$TOT": event_count,
        "$NEXTDATA": 0,
    }
    for column, data_type in enumerate(data_types):
        value_by_suffix = {
            "N": channels[column] if channels else f"FL{column + 1}-A",
            "S": markers[column] if markers else None,
            "B": bits[column],
            "E": "0,0",
            "R": 2 ** bits[column] if data_type == "I" else 262144,
            "DATATYPE": data_type if data_type != data_types[0] else None,
        }
        default_keywords |= {f"$P{column + 1}{suffix}": value for suffix, value in value_by_suffix.items()}

    def encode_text(data_start, data_end):
        """Return the TEXT segment, which declares `data_start` and `data_end`."""
        offset_keywords = {"$BEGINDATA": f"{data_start:012d}", "$ENDDATA": f"{data_end:012d}"}
        pairs = (offset_keywords | default_keywords | (keywords or {})).items()
        tokens = [str(token) for key, value in pairs if value is not None for token in (key, value)]
        escaped_tokens = (token.replace(delimiter, 2 * delimiter) + delimiter for token in tokens)
        return edit((delimiter + "".join(escaped_tokens)).encode(encoding))

    text_end = TEXT_START + len(encode_text(0, 0)) - 1
    data_start = (text_end // DATA_ALIGNMENT + 1) * DATA_ALIGNMENT
    declared_offsets = offsets(data_start, data_start + len(data_segment) - 1)
    header_offsets = (TEXT_START, text_end, *declared_offsets[:2], 0, 0)
    header = f"FCS{version}    " + "".join(f"{offset:8d}" for offset in header_offsets)
    header_and_text = header.encode().ljust(TEXT_START) + encode_text(*declared_offsets[2:])
    return header_and_text.ljust(data_start) + data_segment


def write_fcs(path, *args, **kwargs):
    """Write `build_fcs_bytes(*args, **kwargs)` to `path`, and return `path`."""
    path.write_bytes(build_fcs_bytes(*args, **kwargs))
    return path


def format_spillover_keyword(channels, matrix):
    """Return the value of $SPILLOVER for the square `matrix` over `channels`."""
    return ",".join(map(str, [len(channels), *channels, *np.ravel(matrix)]))


def simulate_ion_counts(means, rng):
    """Return Poisson counts with these `means`, as a mass cytometer stores them: k is uniform over (k − 1, k]."""
    return np.maximum(rng.poisson(means) - rng.random(np.shape(means)), 0)


def simulate_stained_events(rng, n_events=4000, n_markers=5, fluorescence=False):
    """Return (`n_events`, `n_markers`) raw values, in which each marker is positive on a tenth of the events.

    The values are ion counts, unless `fluorescence` is set.
    """
    shape = (n_events, n_markers)
    signal = (rng.random(shape) < 0.1) * rng.lognormal(0, 0.5, shape)
    if fluorescence:
        return 20_000 * signal + rng.normal(0, 60, shape)
    return simulate_ion_counts(200 * signal + 0.3, rng)
