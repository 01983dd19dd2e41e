"""Coverage against MaxHerding, MD against KernelDensity, and a round against a fit."""

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.neighbors import KernelDensity

from benchmarks.common import datasets
from benchmarks.common.report import print_table, seconds
from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.active.strategies._density_overlap import log_density, scott_bandwidth
from skhet.model_selection import mask_labels

N_REPEATS = 3


def blobs(n_rows, n_columns):
    return make_blobs(n_rows, n_columns, centers=20, cluster_std=10, random_state=0)[0]


def median_seconds(function):
    return np.median([seconds(function) for _ in range(N_REPEATS)])


def coverage_against_max_herding(quick):
    from skactiveml.pool import MaxHerding

    X = blobs(1_000 if quick else 10_000, 200)
    peer, no_labels = MaxHerding(random_state=0), np.full(len(X), np.nan)
    theirs = median_seconds(lambda: peer.query(X, no_labels, batch_size=20))
    learner = ProactiveLearner(batch_size=20, random_state=0)
    task = f"20 picks of {len(X):,} x 200"
    cold = median_seconds(lambda: learner.fit(X).query())
    yield f"{task}, with `fit` and the graph", cold, "MaxHerding", theirs
    yield f"{task}, on the graph", median_seconds(learner.query), "MaxHerding", theirs


def density_against_kernel_density(quick):
    X = blobs(500 if quick else 10_000, 300)
    bandwidth, results = scott_bandwidth(X), []
    peer = KernelDensity(bandwidth=bandwidth)
    theirs = seconds(lambda: results.append(peer.fit(X).score_samples(X)))
    ours = median_seconds(lambda: results.append(log_density(X, X, bandwidth)))
    print(f"Largest gap in log density: {abs(results[0] - results[1]).max():.1g}")
    yield f"Densities of {len(X):,} x 300", ours, "KernelDensity", theirs


def round_against_first_fit(quick):
    data, source = (
        datasets.load_texts("20news", quick),
        datasets.load_texts("r8", quick),
    )
    transfer = {
        "source": Domain(source.X, source.y),
        "label_embeddings": datasets.word_vectors(),
        "label_terms": datasets.label_terms(),
    }
    settings = {"20news": {}, "20news with vectors and r8": transfer}
    for name in list(settings)[: 1 if quick else None]:
        classifier = HeteroEmbeddingClassifier(
            vectorizer=datasets.text_vectorizer(), **settings[name]
        )
        learner = ProactiveLearner(classifier, random_state=0)
        first = seconds(learner.fit, data.X, mask_labels(data.y, 2, random_state=0))

        def one_round(learner=learner):
            indices, _ = learner.query()
            learner.label(indices, data.y[indices])

        yield f"A round on {name}", median_seconds(one_round), "The first fit", first


def run(quick):
    comparisons = [
        *coverage_against_max_herding(quick),
        *density_against_kernel_density(quick),
        *round_against_first_fit(quick),
    ]
    print_table(
        "Seconds",
        ["Task", "Time", "Compared with", "Its time", "Ratio"],
        [
            [task, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{theirs / ours:.1f}"]
            for task, ours, peer, theirs in comparisons
        ],
    )
