"""A default fit on idle and on busy cores, against the same fit on one thread."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets
from benchmarks.common.report import print_table, progress, seconds
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


@contextmanager
def busy_programs(n_programs):
    with ExitStack() as stack:
        for _ in range(n_programs):
            program = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(program)
            stack.callback(program.kill)
        yield


def tasks(quick):
    table = datasets.load_table("tables/adult", quick)
    yield "adult", (table.X, table.y)
    for name in [] if quick else ["20news", "clinc150"]:
        data = datasets.load_texts(name, quick)
        yield name, (np.r_[data.X, data.X_test], np.r_[data.y, data.y_test])


def fit_seconds(X, y, n_threads):
    with threadpool_limits(n_threads):
        return seconds(HeteroEmbeddingClassifier(random_state=0).fit, X, y)


def run(quick):
    n_cores = joblib.cpu_count()
    loads = [0, 1] if quick else [0, 1, 2 * n_cores]
    rows = []
    for name, (X, y) in progress(list(tasks(quick)), "tasks"):
        few = mask_labels(y, 5, random_state=0)
        fit_seconds(X, few, 1)  # so that neither side pays for a first use
        cells = []
        for n_programs in loads:
            with busy_programs(n_programs):
                one, every = (fit_seconds(X, few, n) for n in (1, n_cores))
            cells.append(f"{every:.1f} ({one / every:.2f}x)")
        rows.append([f"{name}, {len(y):,} rows", *cells])
    print_table(
        f"Seconds of a fit on {n_cores} cores, and its speed against one thread",
        ["Data", "Idle", *(f"{n} busy" for n in loads[1:])],
        rows,
        name="cores",
    )
