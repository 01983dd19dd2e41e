"""Running batches side by side, within the process's limit on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries is slow. Reading their present limits is not."""
    return ThreadpoolController()


def allowed_threads() -> int:
    """Return the least limit set by OMP_NUM_THREADS, threadpoolctl or the cores."""
    limits = [pool["num_threads"] for pool in _thread_pools().info()]
    return min([joblib.cpu_count(), *filter(None, limits)])


def map_in_threads(
    function: Callable[[_Batch], _Result], batches: Sequence[_Batch]
) -> list[_Result]:
    """Apply a function that releases the GIL to each batch. No thread outlives it."""
    if len(batches) < 2 or allowed_threads() == 1:
        return list(map(function, batches))
    with ThreadPoolExecutor(allowed_threads()) as executor:
        return list(executor.map(function, batches))
