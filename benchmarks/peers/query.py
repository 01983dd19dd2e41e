"""Choosing labels with skhet, and with scikit-activeml's TypiClust and MaxHerding."""

import time
from functools import cache
from importlib.util import find_spec

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from benchmarks.common import datasets
from benchmarks.common.report import print_table, progress, spread
from benchmarks.papers._setup import (
    accuracy,
    draw_pool,
    expected_warnings,
    keep_labels,
    paired_gain,
)
from benchmarks.peers._shared import PEERS, at_best_setting, load_features
from skhet import HeteroEmbeddingClassifier, ProactiveLearner

# MaxHerding's default kernel is far too wide for unit-length rows.
SETTINGS = {"TypiClust": [5, 20], "MaxHerding": [0.5, 1, 2, 4]}
BUDGETS = [2, 4]


def load_pool(name, draw, quick):
    data = load_features(name, "LSA", quick)
    rows = draw_pool(len(data.y), draw)
    return data.X[rows], data.y[rows], len(set(data.y))


def held_out_accuracy(model, name, quick):
    data = load_features(name, "LSA", quick)
    return accuracy(model.predict(data.X_test), data.y_test)


def peer_runs(peer, name, n_per_class, quick):
    """Return, by draw, the accuracy of LinearSVC, that of skhet, and the seconds."""
    from skactiveml.pool import MaxHerding, TypiClust

    @cache
    def choose(setting, draw):
        X, _, n_classes = load_pool(name, draw, quick)
        if peer == "TypiClust":
            strategy = TypiClust(k=setting, random_state=draw)
        else:
            strategy = MaxHerding(metric_dict={"gamma": setting}, random_state=draw)
        # Neither reads the answers, so one batch is as good as several.
        start = time.perf_counter()
        picks = strategy.query(
            X, np.full(len(X), np.nan), batch_size=n_per_class * n_classes
        )
        return picks, time.perf_counter() - start

    def with_svc(setting, draw):
        X, y, _ = load_pool(name, draw, quick)
        picks, _ = choose(setting, draw)
        model = (
            clone(PEERS["LinearSVC"]) if len(set(y[picks])) > 1 else DummyClassifier()
        )
        return held_out_accuracy(model.fit(X[picks], y[picks]), name, quick)

    def with_skhet(setting, draw):
        X, y, _ = load_pool(name, draw, quick)
        model = HeteroEmbeddingClassifier(random_state=draw)
        model.fit(X, keep_labels(y, choose(setting, draw)[0]))
        return held_out_accuracy(model, name, quick)

    n_draws = 2 if quick else 10
    return (
        at_best_setting(with_svc, SETTINGS[peer], n_draws),
        at_best_setting(with_skhet, SETTINGS[peer], n_draws),
        [choose(SETTINGS[peer][0], draw)[1] for draw in range(2)],
    )


def skhet_runs(name, quick):
    """Return {labels per class: (accuracies, seconds)}, asking in rounds."""
    runs = {n_per_class: ([], []) for n_per_class in BUDGETS}
    for draw in range(2 if quick else 10):
        X, y, n_classes = load_pool(name, draw, quick)
        start = time.perf_counter()
        learner = ProactiveLearner(batch_size=n_classes, random_state=draw).fit(X)
        for n_per_class in range(1, max(BUDGETS) + 1):
            picks, _ = learner.query()
            learner.label(picks, y[picks])
            if n_per_class in runs:
                scores, times = runs[n_per_class]
                times.append(time.perf_counter() - start)
                scores.append(held_out_accuracy(learner, name, quick))
    return runs


def run(quick):
    if find_spec("skactiveml") is None:
        print("\nLeft out: this benchmark needs scikit-activeml.")
        return
    names = ["masakhanews-hau"] if quick else [name for name, _ in datasets.TEXT_TASKS]
    accuracy_rows, time_rows = [], []
    with expected_warnings():
        for name in progress(names, "Targets"):
            for n_per_class, (ours, our_times) in skhet_runs(name, quick).items():
                with_svc, with_skhet, times = zip(
                    *(peer_runs(peer, name, n_per_class, quick) for peer in SETTINGS),
                    strict=True,
                )
                accuracy_rows.append(
                    [
                        name,
                        n_per_class,
                        *map(spread, [*with_svc, *with_skhet, ours]),
                        paired_gain(ours, max(with_svc, key=np.mean)),
                        paired_gain(ours, max(with_skhet, key=np.mean)),
                    ]
                )
                means = [f"{np.mean(column):.2f}" for column in [*times, our_times]]
                time_rows.append([name, n_per_class, *means])
    heads = [f"{peer}, {head}" for head in ("LinearSVC", "skhet") for peer in SETTINGS]
    gains = ["Over the better peer with LinearSVC", "Over the better peer with skhet"]
    print_table(
        "Test accuracy in % by strategy and classifier, mean ± SD over draws",
        ["Target", "Labels per class", *heads, "coverage, skhet", *gains],
        accuracy_rows,
    )
    print_table(
        "Seconds to choose those labels; skhet's include its graph and every refit",
        ["Target", "Labels per class", *SETTINGS, "skhet"],
        time_rows,
    )
