"""Accuracy against labels asked for, by query strategy, on the five text tasks."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.svm import LinearSVC

from benchmarks.common import datasets
from benchmarks.common.protocol import lsa_features, text_classifier
from benchmarks.common.report import print_table, progress, spread
from skhet import ProactiveLearner
from skhet.model_selection import query_curve

PLAIN_STRATEGIES = ["random", "coverage"]
TRANSFER_STRATEGIES = [
    "random",
    "feature_entropy",
    "density_overlap",
    "projection_entropy",
    "coverage",
]
BASELINE = "LinearSVC, margin"


def svm_with_margin_sampling(X, y, X_test, y_test, per_class, seed):
    """The baseline, written without skhet. It draws at random until it can fit."""
    n_classes, scores = len(set(y)), []
    pool, labelled = np.random.RandomState(seed).permutation(len(y)), []
    for done in range(1, max(per_class) + 1):
        labelled, pool = [*labelled, *pool[:n_classes]], pool[n_classes:]
        predicted = y[labelled[0]]
        if len(set(y[labelled])) > 1:
            svm = LinearSVC(random_state=seed).fit(X[labelled], y[labelled])
            predicted, ranked = svm.predict(X_test), svm.decision_function(X[pool])
            if ranked.ndim == 2:
                ranked = np.diff(np.sort(ranked, axis=1)[:, -2:]).ravel()
            pool = pool[np.argsort(abs(ranked))]
        if done in per_class:
            scores.append(np.mean(predicted == y_test))
    return scores


def strategy_scores(classifier, strategies, X, y, X_test, y_test, per_class, seed):
    """Return each strategy's accuracies; a round asks for one label a class."""
    n_classes = len(set(y))
    counts = [n_classes * k for k in per_class]

    def accuracy(learner, X, y):
        is_reported = len(learner.queried_indices_) in counts
        return learner.score(X, y) if is_reported else np.nan

    learner = ProactiveLearner(
        classifier, budget=max(counts), batch_size=n_classes, random_state=seed
    )
    curve = query_curve(
        learner,
        np.concatenate([X, X_test]),
        np.concatenate([y, y_test]),
        strategies=strategies,
        cv=[(np.arange(len(y)), len(y) + np.arange(len(y_test)))],
        scoring=accuracy,
    )
    reported = np.isin(curve["n_labels"], counts)
    return {
        name: curve["mean_test_score"][reported & (curve["strategy"] == name)]
        for name in strategies
    }


def plain_scores(target, per_class, n_draws, quick):
    data = lsa_features(target, quick)
    split = data.X, data.y, data.X_test, data.y_test
    for seed in progress(range(n_draws), f"{target}, no transfer"):
        baseline = {BASELINE: svm_with_margin_sampling(*split, per_class, seed)}
        yield baseline | strategy_scores(
            None, PLAIN_STRATEGIES, *split, per_class, seed
        )


def transfer_scores(target, source, per_class, n_draws, quick):
    data = datasets.load_texts(target, quick)
    split = data.X, data.y, data.X_test, data.y_test
    classifier = text_classifier(target, source, quick)
    for seed in progress(range(n_draws), f"{target}, transfer"):
        yield strategy_scores(classifier, TRANSFER_STRATEGIES, *split, per_class, seed)


def report(title, draws_by_target, per_class):
    scores = defaultdict(lambda: defaultdict(list))
    for target, draws in draws_by_target.items():
        for draw in draws:
            for name, accuracies in draw.items():
                scores[name][target].append(100 * np.array(accuracies))
    # Each has shape (n_tasks, n_draws, len(per_class)).
    scores = {name: np.array(list(by.values())) for name, by in scores.items()}
    print_table(
        f"{title}: accuracy % by labels a class, mean of the tasks ± sd of the draws",
        ["Strategy", *per_class],
        [[name, *map(spread, s.mean(axis=0).T)] for name, s in scores.items()],
    )
    shown = [(name, 2) for name in scores]
    shown += [(BASELINE, max(per_class))] * (BASELINE in scores)
    print_table(
        f"{title}: by task",
        ["Strategy", "Labels a class", *draws_by_target],
        [
            [name, k, *scores[name][:, :, per_class.index(k)].mean(axis=1).round(1)]
            for name, k in shown
        ],
    )


def run(quick):
    tasks = datasets.TEXT_TASKS[1:2] if quick else datasets.TEXT_TASKS
    per_class = [1, 2] if quick else [1, 2, 4, 8]
    n_plain, n_transfer = (1, 1) if quick else (10, 2)
    with warnings.catch_warnings():
        # With one label a class, scikit-learn suspects a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        plain = {t: plain_scores(t, per_class, n_plain, quick) for t, _ in tasks}
        report("LSA features alone", plain, per_class)
        # A round with a source costs several times as much.
        per_class = per_class[:3]
        transfer = {
            t: transfer_scores(t, s, per_class, n_transfer, quick) for t, s in tasks
        }
        report("With label vectors and the source", transfer, per_class)
