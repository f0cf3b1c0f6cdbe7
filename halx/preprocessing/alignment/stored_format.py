"""An alignment as JSON, in alignment.json and in a model. Rules pass it on, so this must not import NumPy."""

from typing import TypedDict


class Format2Alignment(TypedDict):
    """The fields of `Alignment`, with its arrays as nested lists."""

    batches: list[str]
    markers: list[str]
    guides: list[str]
    centres: list[list[list[float]]]
    variance: float
    spans: list[list[list[float]]]
    shifts: list[list[list[list[float]]]]
    target: list[list[list[float]]]
    extrapolated: bool


class Format1Alignment(TypedDict):
    """The earlier format, which has a single population."""

    batches: list[str]
    markers: list[str]
    spans: list[list[list[float]]]  # batches × markers × (low, high)
    values: list[list[list[float]]]  # batches × markers × knots: the aligned value at each knot
    target: list[list[float]]  # 250 quantiles × markers


type StoredAlignment = Format1Alignment | Format2Alignment
