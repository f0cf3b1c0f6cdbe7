"""Numba compilation of the package's kernels.

Numba invalidates a cached kernel only when the kernel's own file changes. A kernel therefore calls only kernels
of the same module.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return an `njit(**options)` decorator that caches machine code on disk, if any cache directory is writable."""

    def compile_function(function: Function) -> Function:
        """Wrap `function` with `njit`, with a disk cache if a cache directory is writable."""
        try:
            return cast(Function, njit(cache=True, **options)(function))
        except RuntimeError:  # the package and the home directory are read-only, as in a container
            return cast(Function, njit(**options)(function))

    return compile_function


@compile_kernel()
def initialise_runtime() -> None:
    """Load Numba's runtime, which takes half a second at a process's first kernel call. Forks inherit it."""
