"""The `singlets` pre-gate, by pulse shape. Size and DNA alone cannot distinguish a doublet from a large cell."""

from collections.abc import Sequence
from typing import cast

from halx.preprocessing.cleaning.fits import MassSingletFit, ScatterSingletFit, SingletFit
from halx.preprocessing.cleaning.gate_bounds import ChannelValues, SamplePregate
from halx.preprocessing.cleaning.mass_singlets import build_mass_singlet_gate, fit_mass_singlets
from halx.preprocessing.cleaning.scatter_singlets import build_scatter_singlet_gate, fit_scatter_singlets


def fit_singlets(samples: Sequence[ChannelValues], cofactor: float) -> SingletFit:
    """Fit the singlets' pulse shape in `samples`: with their DNA channel and its `cofactor`, or else by scatter."""
    if "value" in samples[0]:
        return fit_mass_singlets(samples, cofactor)
    return fit_scatter_singlets(samples)


def build_singlet_gate(sample: ChannelValues, fit: SingletFit, cofactor: float) -> SamplePregate:
    """Return the gate for `sample` under the cohort's `fit`. `cofactor` is that of the DNA channel, if any."""
    if "value" in sample:
        return build_mass_singlet_gate(sample, cast(MassSingletFit, fit), cofactor)
    return build_scatter_singlet_gate(sample, cast(ScatterSingletFit, fit))
