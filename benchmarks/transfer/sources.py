"""What a real source adds, and what a shuffled one costs."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from benchmarks.common import datasets
from benchmarks.common.protocol import accuracy, text_classifier
from benchmarks.common.report import print_table, progress, spread
from skhet import Domain, HeteroEmbeddingClassifier


def shuffled(domain, draw):
    labels = np.random.RandomState(draw).permutation(domain.y)
    return Domain(domain.X, labels, feature_names=domain.feature_names)


def with_shuffled_source(classifier, data, n_per_class, draws):
    source = classifier.source
    scores = [
        accuracy(
            classifier.set_params(source=shuffled(source, draw)),
            data,
            n_per_class,
            [draw],
        )
        for draw in draws
    ]
    return np.concatenate(scores)


def two_sites(draw):
    """Each site has half of the rows and 20 of the 30 columns, in its own units."""
    random_state = np.random.RandomState(draw)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    y = y.map({0: "malignant", 1: "benign"}).to_numpy()
    rows, columns = (
        random_state.permutation(len(y)),
        random_state.permutation(X.columns),
    )
    here, there = rows[::2], rows[1::2]
    units = pd.Series(10 ** random_state.uniform(-3, 3, 30), X.columns)
    source = Domain((X * units).iloc[there][columns[:20]], y[there])
    return source, datasets.split_every_third(X.iloc[here][columns[10:]], y[here])


def run(quick):
    draws = range(1 if quick else 10)
    french = datasets.load_texts("masakhanews-fra", quick)
    classifier = text_classifier(
        "masakhanews-fra", "20news", quick, evidence=("neighbors", "source")
    )
    sites = [
        accuracy(
            HeteroEmbeddingClassifier(source=source, classes=["benign", "malignant"]),
            data,
            0,
            [0],
        )[0]
        for source, data in map(two_sites, draws)
    ]
    rows = [
        [
            "French from 20news, no names",
            f"{accuracy(classifier, french, 0, [0])[0]:.1f}",
        ],
        [
            "The same, shuffled source",
            spread(with_shuffled_source(classifier, french, 0, draws)),
        ],
        ["Breast cancer, two sites", spread(sites)],
    ]
    print_table("Accuracy % with no target label", ["Task", "Accuracy"], rows)

    results = {}
    for target, source in progress(
        datasets.TEXT_TASKS[1:2] if quick else datasets.TEXT_TASKS, "tasks"
    ):
        data = datasets.load_texts(target, quick)
        alone = accuracy(text_classifier(target, None, quick), data, 2, draws)
        spoilt = with_shuffled_source(
            text_classifier(target, source, quick), data, 2, draws
        )
        results[f"{target} ← {source}"] = [alone, spoilt, alone - spoilt]
    results["mean"] = np.mean(list(results.values()), axis=0)
    rows = [
        [task, *(spread(c, 2) for c in columns)] for task, columns in results.items()
    ]
    header = ["Task", "No source", "Shuffled source", "Cost"]
    print_table("Accuracy %, 2 labels per class", header, rows)
