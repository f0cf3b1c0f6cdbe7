"""Multithreading whose results do not depend on the thread count."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, wraps
from typing import Any

from numpy.random import Generator


def map_blocks[Result](function: Callable[[slice], Result], row_count: int, block_size: int) -> list[Result]:
    """Call `function` on each slice of `block_size` out of `row_count` rows, and return the results in order.

    The slices do not depend on the thread count. Python threads over kernels that release the GIL compile much
    faster than Numba's parallel loops, and are safe to fork and to call from the user's threads.
    """
    blocks = [slice(start, min(start + block_size, row_count)) for start in range(0, row_count, block_size)]
    if len(blocks) <= 1 or get_thread_count() == 1:
        return [function(block) for block in blocks]
    with ThreadPoolExecutor(get_thread_count()) as executor:
        return list(executor.map(function, blocks))


def map_with_rngs[Item, Result](
    function: Callable[[Item, Generator], Result], items: Sequence[Item], rng: Generator
) -> list[Result]:
    """Call `function` on each of `items` in parallel, with an independent generator spawned from `rng`."""
    item_rngs = rng.spawn(len(items))
    return map_blocks(lambda block: function(items[block.start], item_rngs[block.start]), len(items), 1)


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS, which a job sets to its thread allocation; by default, the CPU count."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)


def limit_blas_threads[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate `function` to run with one BLAS thread.

    BLAS rounding depends on the thread count, and more threads gain nothing on matrices this small.
    """

    @wraps(function)
    def call_single_threaded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Call `function` with `args` and `kwargs` while BLAS is limited to one thread."""
        with _get_threadpool_controller(len(sys.modules)).limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return call_single_threaded


@lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> Any:
    """Return a controller, cached by `module_count`: discovery is slow, and only an import adds a thread pool."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
