"""Accuracy on Banking77 with the labels that each strategy asks for."""

import numpy as np

from benchmarks.accuracy.intents import load
from benchmarks.common.encoder import MINILM
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress, spread
from benchmarks.querying._effort import accuracy, answer, start

STRATEGIES, PER_CLASS = ["random", "margin", "coverage"], [2, 5]


def accuracies(data, strategy, draw, quick):
    """A round asks for as many rows as there are classes."""
    learner, n_classes = start(data, MINILM, quick, strategy, draw), len(set(data.y))
    for n_rounds in range(1, PER_CLASS[-1] + 1):
        answer(learner, data.y, n_rounds * n_classes)
        if n_rounds in PER_CLASS:
            yield accuracy(learner, data.X_test, data.y_test)


def run(quick):
    data, rows = load("banking77", quick), []
    with gate_without("banking77"):
        for strategy in progress(STRATEGIES, "strategies"):
            draws = range(1 if quick else 2)
            scores = [list(accuracies(data, strategy, draw, quick)) for draw in draws]
            rows.append([strategy, *map(spread, np.transpose(scores))])
    print_table(
        "Test accuracy in % on Banking77, by answers a class",
        ["Strategy", *PER_CLASS],
        rows,
        name="query_intents",
    )
