"""Classify, by name, the channels that measure something other than an antigen."""

import re
from functools import lru_cache

from halx.cohort.antigen_tables import DNA_STAIN_NAMES, VIABILITY_STAIN_NAMES
from halx.cohort.antigens import parse_marker_name
from halx.cohort.channel_matching import ChannelIndex
from halx.cohort.marker_names import normalise_name, parse_metal, strip_conjugate
from halx.io.formats import EventFileHeader

#: The masses that the four- and the six-element EQ calibration beads carry.
BEAD_MASSES = ((140, 151, 153, 165, 175), (140, 89, 115, 159, 175, 209))
# The affixes that FlowJo and flowCore add to the name of a compensated channel.
COMPENSATED_CHANNEL_PATTERN = re.compile(r"(?i)(FJ)?Comp[-_. ].+|<.+>")
SPECTRAL_DETECTOR_PATTERN = re.compile(r"((UV|V|B|YG|R|IR)\d\d?( ?\(\d+\))?|\d{3}(nm)?[ _-]?CH\d+)-[AHW]")

# Each pattern is matched against a whole name, without its metal, case or punctuation.
_PATTERN_BY_KIND = {
    kind: re.compile(pattern)
    for kind, pattern in {
        "label": r"labels?",
        "time": r"(computed)?time([lm]sw|\d.*)?|hdr(t|ce|se|v)",
        "length": r"(event|cell)length|(pulse)?width",
        "Gaussian parameter": r"center|offset|residual|amplitude",
        "scatter": r"[vb]?(fsc|ssc).*|(fs|ss)(lin|log|int|peak|tof|area|[ahw])*|(forward|side)scatter.*",
        "bead": r".*bead.*|eq\d?",
        "barcode": r".*barcod.*|(.*\d)?(bc|mcb)\d*|bc\d*(cd45|separation|neg|pos).*|mahalanobis.*",
        "sample number": r"(sample|file)(id|number|num|no|index)?",
        "added by a program": r"(event|cell|orig(inal)?)(count|number|num|no|id|index)?|index|id|doublet|individual"
        r"|batch|file.*|(.*(cluster|tsne|umap|flowsom|phenograph|optsne|visne|trimap|pacmap|phate)|halx).*|pca?\d+",
        "autofluorescence": r"((fj)?comp)?(af|autofluor[a-z]*)\d?[ahw]?",
        "control": r".*isotype.*",
        "empty": r"(empty|blank|unused|bckg|background|environ(ment)?|na|none)\d*",
    }.items()
}


def get_channel_metal(index: ChannelIndex, column: int) -> str:
    """Return the isotope, such as Ce140, in the channel or marker name of `column` in `index`; or else ""."""
    return parse_metal(index.channels[column]) or parse_metal(index.markers[column])


def get_channel_mass(index: ChannelIndex, column: int) -> int:
    """Return the mass number of the isotope of `column` in `index`, or 0 if it is not a metal channel."""
    return int(re.sub(r"\D", "", get_channel_metal(index, column)) or 0)


def _classify_stain(name: str) -> str:
    """Return "viability" or "DNA" if `name` contains such a stain, or else ""."""
    words = {normalise_name(word) for word in re.findall(r"(?i)l/d|7-?aad|to-?pro|draq\d|[^\W\d_]+", name)}
    viability_words = set(map(normalise_name, VIABILITY_STAIN_NAMES.split()))
    if words & viability_words or re.search("dead|viab|cisplatin|zombie", normalise_name(name)):
        return "viability"
    return "DNA" if words & set(DNA_STAIN_NAMES.split()) else ""


@lru_cache(maxsize=4096)
def classify_channel(index: ChannelIndex, column: int) -> str:
    """Return what `column` in `index` measures, such as "time" or "viability"; or "" for an antigen or if unknown."""
    marker = index.markers[column]
    channel = index.channels[column]
    keys = [normalise_name(strip_conjugate(name)) for name in (marker, channel)]
    kind = next((kind for kind, pattern in _PATTERN_BY_KIND.items() if any(map(pattern.fullmatch, keys))), "")
    if kind not in ("", "empty"):
        return kind
    # The marker takes precedence, because a detector named after a dye, such as DAPI-A, may measure an antibody.
    name = marker if keys[0] else channel
    has_antigen = bool(parse_marker_name(name).antigens)
    stain_kind = _classify_stain(name)
    if stain_kind and (not has_antigen or re.search("(?i)dead|viab|l/d", name)):
        return stain_kind
    mass = get_channel_mass(index, column)
    # Iridium is never conjugated to an antibody, whatever its channel is called.
    if not has_antigen and (mass in (191, 193) or re.fullmatch(r"(na)?19[13](di)?", normalise_name(name))):
        return "DNA"
    is_named_by_mass = mass and all(re.fullmatch(rf"(na)?({mass})?(di)?", key) for key in keys)
    if kind == "empty" or not any(keys) or is_named_by_mass:
        return "bead" if mass == 140 else "empty"
    return ""


def find_columns_by_kind(index: ChannelIndex, kind: str) -> list[int]:
    """Return the columns of `index` of this `kind`, sorted by channel name so that the file's order has no effect."""
    columns = (column for column in range(len(index.channels)) if classify_channel(index, column) == kind)
    return sorted(columns, key=lambda column: index.channels[column])


def find_label_column(header: EventFileHeader) -> int | None:
    """Return the index of the first column in `header` that is named "label" or "labels", or None."""
    for column, names in enumerate(zip(header.channels, header.markers, strict=True)):
        if any(name.casefold() in ("label", "labels") for name in names):
            return column
    return None


@lru_cache(maxsize=64)
def has_metal_channels(index: ChannelIndex) -> bool:
    """Return whether more than a third of the channels in `index` are isotopes, as in mass cytometry."""
    channel_count = len(index.channels)
    metal_count = sum(bool(get_channel_metal(index, column)) for column in range(channel_count))
    return 3 * metal_count > channel_count
