"""Choosing labels with skhet, and with scikit-activeml's TypiClust and MaxHerding."""

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import Bunch

from benchmarks.common import datasets
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import held_out_accuracy, keep_labels, lsa_features
from benchmarks.common.report import print_table, progress
from benchmarks.papers._setup import draw_pool, expected_warnings
from skhet import HeteroEmbeddingClassifier, ProactiveLearner

N_PER_CLASS = 2


def peers(draw):
    """MaxHerding's default kernel is far too wide for unit-length rows."""
    from skactiveml.pool import MaxHerding, TypiClust

    return {
        "TypiClust": [TypiClust(k=k, random_state=draw) for k in (5, 20)],
        "MaxHerding": [
            MaxHerding(metric_dict={"gamma": gamma}, random_state=draw)
            for gamma in (1, 2, 4)
        ],
    }


def accuracies(data, picks):
    """Of LinearSVC and of skhet, on the same picks."""
    y = data.y[picks]
    svc = LinearSVC(random_state=0) if len(set(y)) > 1 else DummyClassifier()
    ours = HeteroEmbeddingClassifier(random_state=0)
    return [
        100 * svc.fit(data.X[picks], y).score(data.X_test, data.y_test),
        held_out_accuracy(ours, data, keep_labels(data.y, picks)),
    ]


def one_draw(name, draw, quick):
    """Return {strategy: accuracies of shape (n_settings, 2)}."""
    data = lsa_features(name, quick)
    pool, n_classes = draw_pool(len(data.y), draw), len(set(data.y))
    data = Bunch(**{**data, "X": data.X[pool], "y": data.y[pool]})
    # Neither peer reads the answers, so one batch is as good as several.
    unknown, budget = np.full(len(pool), np.nan), N_PER_CLASS * n_classes
    scores = {
        peer: [
            accuracies(data, s.query(data.X, unknown, batch_size=budget)) for s in own
        ]
        for peer, own in peers(draw).items()
    }
    learner = ProactiveLearner(batch_size=n_classes, random_state=draw).fit(data.X)
    for _ in range(N_PER_CLASS):
        picks, _ = learner.query()
        learner.label(picks, data.y[picks])
    return scores | {"`ProactiveLearner`": [accuracies(data, learner.queried_indices_)]}


def run(quick):
    names = [name for name, _ in datasets.TEXT_TASKS][: 1 if quick else None]
    best = []
    with expected_warnings():
        for name in progress(names, "Targets"):
            with gate_without(name):
                draws = [one_draw(name, d, quick) for d in range(1 if quick else 5)]
            means = {key: np.mean([d[key] for d in draws], axis=0) for key in draws[0]}
            best.append([settings.max(axis=0) for settings in means.values()])
    print_table(
        f"Mean accuracy in % on the five news tasks, at {N_PER_CLASS} labels a class",
        ["Labels chosen by", "Then `LinearSVC`", "Then skhet"],
        [
            [strategy, *(f"{score:.1f}" for score in scores)]
            for strategy, scores in zip(means, np.mean(best, axis=0), strict=True)
        ],
        name="peers_query",
    )
