"""Working on several cores, within the process's limit on threads.

BLAS's own threads spin while they wait for each other, so they stall when another
program takes a core. skhet's threads sleep, and share only rows or columns that are
computed apart, so no result depends on their number.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import joblib
import numpy as np
from scipy import sparse
from sklearn.utils import gen_even_slices
from threadpoolctl import ThreadpoolController

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")

# A product of fewer multiplications takes less time than starting the threads.
_LEAST_SHARED_PRODUCT = 10_000_000
# More columns at a time would not stay in the processor's cache.
_MOST_COLUMNS = 128


@cache
def _thread_pools() -> ThreadpoolController:
    """Return the process's thread pools. They are slow to find, so this is cached."""
    return ThreadpoolController()


class _BlasLimit:
    """A context that holds BLAS at one thread while any thread is inside it.

    The limit is the whole process's, so the first to enter sets it and the last to
    leave lifts it. Meanwhile `allowed_before` tells how many threads skhet may use.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.n_holders = 0
        self.allowed_before = 1
        self.release = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.n_holders:
                self.allowed_before = allowed_threads()
                blas = _thread_pools().select(user_api="blas")
                self.release.enter_context(blas.limit(limits=1))
            self.n_holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_holders -= 1
                if not self.n_holders:
                    self.release.close()


one_blas_thread = _BlasLimit()
if hasattr(os, "register_at_fork"):
    # The thread that holds the lock would not exist in the child.
    os.register_at_fork(
        after_in_child=lambda: setattr(one_blas_thread, "lock", threading.RLock())
    )


def allowed_threads() -> int:
    """Return the least limit set by OMP_NUM_THREADS, threadpoolctl or the cores.

    skhet's own limit on BLAS does not count.
    """
    with one_blas_thread.lock:
        if one_blas_thread.n_holders:
            return one_blas_thread.allowed_before
        limits = [pool["num_threads"] for pool in _thread_pools().info()]
    return min([joblib.cpu_count(), *filter(None, limits)])


def map_in_threads(
    function: Callable[[_Batch], _Result], batches: Sequence[_Batch]
) -> list[_Result]:
    """Apply a function that releases the GIL to each batch, on the allowed threads.

    The threads have ended when it returns.
    """
    if len(batches) < 2 or allowed_threads() == 1:
        return list(map(function, batches))
    with one_blas_thread(), ThreadPoolExecutor(allowed_threads()) as executor:
        try:
            results = executor.map(function, batches)
        except RuntimeError:  # Python takes no new work once the main thread has ended
            results = map(function, batches)
        return list(results)


def map_columns(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, cost: int
) -> np.ndarray:
    """Share the columns among threads, for a function that treats each by itself.

    `cost` is the number of multiplications that one column takes.
    """
    if values.ndim == 1 or cost * values.shape[1] < _LEAST_SHARED_PRODUCT:
        return function(values)
    n_shares = max(allowed_threads(), math.ceil(values.shape[1] / _MOST_COLUMNS))
    n_shares = min(n_shares, values.shape[1])
    if n_shares == 1:
        return function(values)
    shares = [values[:, part] for part in gen_even_slices(values.shape[1], n_shares)]
    return np.hstack(map_in_threads(function, shares))


def sparse_product(matrix: sparse.spmatrix, values: np.ndarray) -> np.ndarray:
    """Return ``matrix @ values``, which SciPy computes on one core."""
    return map_columns(matrix.__matmul__, values, cost=matrix.nnz)
