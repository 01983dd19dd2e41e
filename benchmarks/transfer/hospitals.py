"""From one hospital to another, beside logistic regression and skada's methods."""

import warnings
from collections import defaultdict
from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.common import datasets
from benchmarks.common.features import table_steps
from benchmarks.common.protocol import held_out_accuracy, keep_labels
from benchmarks.common.report import print_table, progress
from benchmarks.transfer._tasks import hospitals
from skhet import Domain, HeteroEmbeddingClassifier

N_LABELS = [0, 6, 20]


def adapters(quick):
    if quick or find_spec("skada") is None:
        print("\nLeft out: skada's methods, which need skada and no --quick.")
        return {}
    import skada

    return {
        "skada: CORAL": skada.CORALAdapter(),
        "skada: subspace alignment": skada.SubspaceAlignmentAdapter(n_components=10),
        "skada: optimal transport": skada.OTMappingAdapter(),
        "skada: discriminator reweighting": skada.DiscriminatorReweightAdapter(),
    }


def adapted(adapter, X, y_source, X_test):
    """Return the source's and the target's rows, their weights, and the test rows."""
    weights = np.ones(len(X))
    if adapter is None:
        return X, weights, X_test
    domains = np.where(np.arange(len(X)) < len(y_source), 1, -2)
    adapter = clone(adapter)
    output = adapter.fit_transform(X, sample_domain=domains)
    X_test = adapter.transform(X_test, sample_domain=np.full(len(X_test), -2))
    if isinstance(output, tuple):
        output, extra = output
        weights[domains > 0] = extra["sample_weight"][domains > 0]
        weights[domains > 0] /= weights[domains > 0].mean()
    return output, weights, X_test


def one_draw(source, target, draw, peers):
    """Yield each method, number of labels and accuracy. The rows come shuffled."""
    X_source, y_source, data = hospitals(source, target, draw)
    steps = table_steps()
    both = steps.fit_transform(pd.concat([X_source, data.X]))
    y = np.concatenate([y_source, data.y])
    for name, adapter in {"LogisticRegression on both sites": None, **peers}.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            X, weights, X_test = adapted(
                adapter, both, y_source, steps.transform(data.X_test)
            )
        for n_labels in N_LABELS:
            rows = slice(len(y_source) + n_labels)
            model = LogisticRegression(max_iter=1000)
            model.fit(X[rows], y[rows], sample_weight=weights[rows])
            yield name, n_labels, 100 * model.score(X_test, data.y_test)
    for n_labels in N_LABELS:
        classifier = HeteroEmbeddingClassifier(
            source=Domain(X_source, y_source), classes=np.unique(y), random_state=draw
        )
        labels = keep_labels(data.y, slice(n_labels))
        yield "skhet", n_labels, held_out_accuracy(classifier, data, labels)


def run(quick):
    pairs = list(permutations(datasets.load_heart_disease()["site"].unique(), 2))
    peers, scores = adapters(quick), defaultdict(lambda: defaultdict(list))
    for pair in progress(pairs[:1] if quick else pairs, "pairs"):
        for draw in range(1 if quick else 10):
            for name, n_labels, score in one_draw(*pair, draw, peers):
                scores[name][n_labels].append(score)
    print_table(
        "Accuracy in % over the 12 ordered pairs of hospitals, by target labels",
        ["Method", *N_LABELS],
        [
            [name, *(f"{np.mean(own[n]):.1f}" for n in N_LABELS)]
            for name, own in scores.items()
        ],
        name="hospitals",
    )
