"""Cell populations and findings from cytometry data, with HAL-x and cytometree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from halx.cell_types.estimator import CellTypes
    from halx.cytometree.estimator import Cytometree
    from halx.errors import HalxError
    from halx.hal.estimator import HalX
    from halx.io.fcs_events import read_fcs

__version__ = "0.1.0"
__all__ = ["CellTypes", "Cytometree", "HalX", "HalxError", "read_fcs"]

# Each name loads on first use: scikit-learn and Numba take longer to import than most jobs take to run.
_MODULES = {
    "CellTypes": "halx.cell_types.estimator",
    "Cytometree": "halx.cytometree.estimator",
    "HalX": "halx.hal.estimator",
    "HalxError": "halx.errors",
    "read_fcs": "halx.io.fcs_events",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'halx' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
