"""Time and peak memory of a fit and a query, on 20,000 rows and on 200,000."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common.report import print_table, progress, seconds
from skhet import ProactiveLearner
from skhet.model_selection import mask_labels

N_COLUMNS, N_CLASSES = 200, 20


def measure(n_rows, n_picks):
    """Return the seconds of the fit and of the query, and the process's peak bytes."""
    import resource

    random = np.random.default_rng(0)
    X, y = random.standard_normal((n_rows, N_COLUMNS)), np.arange(n_rows) % N_CLASSES
    for label in range(N_CLASSES):
        X[label::N_CLASSES] += 0.4 * random.standard_normal(N_COLUMNS)
    learner = ProactiveLearner(missing_label=-1, random_state=0)
    fit = seconds(learner.fit, X, mask_labels(y, 2, missing_label=-1, random_state=0))
    query = seconds(learner.query, n_instances=n_picks)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return fit, query, peak * (1 if sys.platform == "darwin" else 1024)


def run(quick):
    cases = [(20_000, 10), (200_000, 1_000)]
    if quick:
        cases = [(500, 10), (5_000, 10)]
    # A process of the fork server does not inherit this one's peak memory.
    context = multiprocessing.get_context("forkserver")
    results = []
    for case in progress(cases, "sizes"):
        with ProcessPoolExecutor(1, context) as executor:
            results.append(executor.submit(measure, *case).result())
    smallest = sum(results[0][:2])
    print_table(
        f"float64 rows x {N_COLUMNS}; the memory includes the rows and the interpreter",
        ["Rows", "Picks", "Fit, s", "Query, s", "Growth of both", "Peak memory, GB"],
        [
            [
                *(f"{count:,}" for count in case),
                *(f"{value:.1f}" for value in (fit, query, (fit + query) / smallest)),
                f"{peak / 1e9:.2f}",
            ]
            for case, (fit, query, peak) in zip(cases, results, strict=True)
        ],
        name="query_scale",
    )
