"""What `should_stop` leaves on the table, on the panel's text sets."""

import numpy as np

from benchmarks.accuracy._tasks import TASKS
from benchmarks.common.report import print_table, progress
from benchmarks.querying._effort import accuracy, answer
from skhet import ProactiveLearner

MAX_POOL = 4_000
# The labels double in this many rounds.
N_STEPS = 2
TEXT_SETS = [
    name for name, task in TASKS.items() if task.has_names and name != "airline-tweets"
]


def one_effort(name, quick):
    """Return the labels at the stop, and the accuracy with half, those and twice."""
    task = TASKS[name]
    data = task.load(0, quick)
    pool = np.random.RandomState(0).permutation(len(data.y))[:MAX_POOL]
    classifier = task.classifier(data, quick).set_params(source=None)
    learner = ProactiveLearner(classifier, random_state=0).fit(data.X[pool])
    first, counts, scores, stop = max(10, len(set(data.y))), [], [], None
    while stop is None or len(counts) <= stop + N_STEPS:
        if learner.pool_indices_.size:
            answer(learner, data.y[pool], round(first * 2 ** (len(counts) / N_STEPS)))
        if stop is None and learner.should_stop():
            stop = len(counts)
        counts.append(len(learner.queried_indices_))
        scores.append(accuracy(learner, data.X_test, data.y_test))
    half, there, twice = (scores[stop + step] for step in (-N_STEPS, 0, N_STEPS))
    return len(pool), counts[stop], there, there - half, twice - there


def run(quick):
    names = ["sib200-spa+encoder"] if quick else TEXT_SETS
    results = np.array([one_effort(name, quick) for name in progress(names, "tasks")])
    print_table(
        "Test accuracy in % where `should_stop` first says so",
        ["Task", "Pool", "Labels", "Accuracy", "Lost with half", "Gained with twice"],
        [
            [name, *(f"{n:,.0f}" for n in row[:2]), *(f"{x:.1f}" for x in row[2:])]
            for name, row in zip(
                [*names, "Mean"], [*results, results.mean(axis=0)], strict=True
            )
        ],
        name="query_stopping",
    )
