"""Accuracy with the labels that each strategy asks for."""

import numpy as np

from benchmarks.accuracy.intents import load
from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, progress, spread
from skhet import ProactiveLearner
from skhet.model_selection import query_curve

STRATEGIES, PER_CLASS = ["random", "margin", "coverage"], [2, 5]
TASKS = {
    "banking77": MINILM,
    "tweet-emotion": MINILM,
    "masakhanews-fra": None,
    "masakhanews-hau": None,
    "gnad": None,
    "r8": None,
}


def accuracies(data, model, draw, quick):
    """Of shape (n_counts, n_strategies). A round asks for one row a class."""
    n_classes, n_rows = len(set(data.y)), len(data.y)
    counts = n_classes * np.array(PER_CLASS)

    def score(learner, X, y):
        is_reported = len(learner.queried_indices_) in counts
        return 100 * learner.score(X, y) if is_reported else np.nan

    learner = ProactiveLearner(
        named_classifier(data.y, model, quick),
        budget=counts.max(),
        batch_size=n_classes,
        random_state=draw,
    )
    curve = query_curve(
        learner,
        np.concatenate([data.X, data.X_test]),
        np.concatenate([data.y, data.y_test]),
        strategies=STRATEGIES,
        cv=[(np.arange(n_rows), n_rows + np.arange(len(data.y_test)))],
        scoring=score,
    )
    return [curve["mean_test_score"][curve["n_labels"] == count] for count in counts]


def run(quick):
    rows = []
    for name in progress(list(TASKS)[: 1 if quick else None], "tasks"):
        data = load(name, True) if quick else datasets.load_texts(name)
        draws = range(1 if quick else 3)
        scores = np.array([accuracies(data, TASKS[name], d, quick) for d in draws])
        cells = scores.reshape(len(scores), -1).T
        rows.append([name + "+encoder" * bool(TASKS[name]), *map(spread, cells)])
    print_table(
        "Test accuracy in %, by strategy and labels a class",
        ["Task", *(f"{name}, {k}" for k in PER_CLASS for name in STRATEGIES)],
        rows,
        name="query_accuracy",
    )
