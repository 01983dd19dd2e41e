"""What stopping at `should_stop` costs, on every fifth set of the wide panel."""

import numpy as np
from sklearn.utils import _safe_indexing

from benchmarks.common import catalog
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress
from benchmarks.querying._effort import accuracy, answer
from skhet import ProactiveLearner

PROBLEMS = catalog.TABLE_PROBLEMS | catalog.ENCODED_PROBLEMS
MAX_POOL, FIRST_ROUND = 1_000, 20


def one_effort(name, quick):
    """Return the pool's size, the labels at the stop, and three accuracies."""
    classifier, data = PROBLEMS[name](quick)
    pool = np.random.RandomState(0).permutation(len(data.y))[:MAX_POOL]
    learner = ProactiveLearner(classifier, random_state=0)
    learner.fit(_safe_indexing(data.X, pool))
    counts, scores, stop = [], [], None
    while stop is None or len(counts) <= stop + 1:
        if learner.pool_indices_.size:
            answer(learner, data.y[pool], FIRST_ROUND * 2 ** len(counts))
        if stop is None and counts and learner.should_stop():
            stop = len(counts)
        counts.append(len(learner.queried_indices_))
        scores.append(accuracy(learner, data.X_test, data.y_test))
    half, there, twice = scores[stop - 1 :]
    return len(pool), counts[stop], there, there - half, twice - there


def run(quick):
    names, results = ["penguins"] if quick else list(PROBLEMS)[::5], []
    for name in progress(names, "data sets"):
        with gate_without(name):
            results.append(one_effort(name, quick))
    print_table(
        "Test accuracy in % where `should_stop` first says so",
        ["Data", "Pool", "Labels", "Accuracy", "Lost with half", "Gained with twice"],
        [
            [name, *(f"{n:,.0f}" for n in row[:2]), *(f"{x:.1f}" for x in row[2:])]
            for name, row in zip(
                [*names, "Mean"], [*results, np.mean(results, axis=0)], strict=True
            )
        ],
        name="query_stopping",
    )
