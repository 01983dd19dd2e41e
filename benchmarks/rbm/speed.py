"""An epoch of StackedRBM against one of BernoulliRBM, and peak memory."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

from benchmarks.common.report import print_table, progress, seconds
from benchmarks.rbm.paper import load_groups
from skhet import StackedRBM

N_HIDDEN, BATCH_SIZE = 256, 128


def dense_products(X, n_epochs):
    """The least that an exact negative phase can do: one dense product a batch."""
    weights = np.ones((X.shape[1], N_HIDDEN), dtype=np.float32)
    hidden = np.ones((BATCH_SIZE, N_HIDDEN), dtype=np.float32)
    for _ in range(round(n_epochs * X.shape[0] / BATCH_SIZE)):
        np.matmul(hidden, weights.T)


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(quick):
    n_epochs, n_repeats = (1, 1) if quick else (4, 3)
    # float32 is BernoulliRBM's fastest input.
    counts = load_groups(quick).X[:8000].astype(np.float32)
    bits = (counts > 0).astype(np.float32)
    shared = {"batch_size": BATCH_SIZE, "random_state": 0}
    ours = StackedRBM((N_HIDDEN,), max_iter=n_epochs, **shared)
    theirs = BernoulliRBM(N_HIDDEN, n_iter=n_epochs, **shared)
    jobs = {
        "BernoulliRBM, 0/1 rows": partial(theirs.fit, bits),
        "StackedRBM, 0/1 rows": partial(ours.fit, bits),
        "StackedRBM, counts": partial(ours.fit, counts),
        "One dense product a batch": partial(dense_products, counts, n_epochs),
    }
    columns = []
    for n_threads in progress([1, None], "threads"):
        with threadpool_limits(n_threads):
            times = [[seconds(job) for job in jobs.values()] for _ in range(n_repeats)]
        best = np.min(times, axis=0) / n_epochs
        columns.append([f"{time:.2f} s ({best[0] / time:.1f}x)" for time in best])
    columns.append([f"{peak_megabytes(job):.0f} MB" for job in jobs.values()])
    print_table(
        f"Seconds an epoch on {counts.shape[0]:,} x {counts.shape[1]:,} sparse rows",
        ["Training", "One thread", "All threads", "Peak memory"],
        zip(jobs, *columns, strict=True),
        name="rbm_speed",
    )
