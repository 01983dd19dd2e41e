"""`add_pool` against a round, and a query against MaxHerding."""

import numpy as np
from sklearn.datasets import make_blobs

from benchmarks.common.report import on_one_core, print_table, seconds
from benchmarks.querying._effort import answer
from skhet import ProactiveLearner


def median_seconds(function):
    return np.median([seconds(function) for _ in range(3)])


def round_seconds(learner, y):
    return median_seconds(
        lambda: answer(learner, y, len(learner.queried_indices_) + 10)
    )


def blobs(n_rows):
    return make_blobs(n_rows, 200, centers=20, cluster_std=10, random_state=0)


def add_pool_against_a_round(quick):
    X, y = blobs(1_100 if quick else 50_000)
    learner = answer(ProactiveLearner(random_state=0).fit(X), y, 40)
    a_round = round_seconds(learner, y)
    added = median_seconds(lambda: learner.add_pool(X[:1] + 1))
    return f"`add_pool` of one row to {len(X):,}", added, "A round", a_round


def coverage_against_max_herding(quick):
    from skactiveml.pool import MaxHerding

    X, _ = blobs(300 if quick else 10_000)
    peer, learner = MaxHerding(random_state=0), ProactiveLearner(random_state=0)
    return (
        f"`fit` and 20 picks of {len(X):,} x 200",
        seconds(lambda: learner.fit(X).query(n_instances=20)),
        "scikit-activeml's `MaxHerding`",
        seconds(peer.query, X, np.full(len(X), np.nan), batch_size=20),
    )


@on_one_core
def run(quick):
    comparisons = [
        add_pool_against_a_round(quick),
        coverage_against_max_herding(quick),
    ]
    print_table(
        "Seconds on one core",
        ["Task", "Time", "Compared with", "Its time", "Ratio"],
        [
            [task, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
            for task, ours, peer, theirs in comparisons
        ],
        name="query_speed",
    )
