"""Benjamini and Hochberg's adjustment of p-values, for the tables of tests and for the list of findings."""

from numpy.typing import ArrayLike

from halx.numerics.arrays import Float64Array


def compute_q_values(p_values: ArrayLike) -> Float64Array:
    """Return the Benjamini–Hochberg q-value of each of `p_values`, which are one family of shape (tests,)."""
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values)
