"""An unknown language, a rare class, 1,000 classes, rings and a catch-all class."""

import warnings

import numpy as np
from sklearn.datasets import make_blobs, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy._tasks import rare_digit
from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM, MULTILINGUAL
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import (
    accuracy,
    baseline_accuracy,
    keep_labels,
    named_classifier,
)
from benchmarks.common.report import print_table, progress
from skhet import HeteroEmbeddingClassifier

# Each case yields its name, skhet's scores, what to compare with, and that one's.


def unknown_language(draws, quick):
    data = datasets.load_texts("masakhanews-hau", quick)
    words, both = (
        accuracy(named_classifier(data.y, model, quick), data, 2, draws)
        for model in (None, MULTILINGUAL)
    )
    yield "Hausa with an encoder that lacks it, 2 a class", both, "No encoder", words


def first_label(draws, quick):
    data = datasets.load_texts("sib200-spa", quick)
    classifier = named_classifier(data.y, MULTILINGUAL, quick)
    none, one = accuracy(classifier, data, 0, [0]), accuracy(classifier, data, 1, draws)
    yield "sib200-spa with the encoder, 1 a class", one, "No label", none


def rare_class(draws, quick):
    scores = []
    for digit in draws:
        data, random = rare_digit(digit, quick), np.random.RandomState(digit)
        rows = random.permutation(len(data.y))[:400]
        ours = HeteroEmbeddingClassifier(random_state=0)
        with gate_without(data.name):
            ours.fit(data.X, keep_labels(data.y, rows))
        models = [
            ours,
            LogisticRegression(max_iter=1000).fit(data.X[rows], data.y[rows]),
        ]
        predictions = (model.predict(data.X_test) for model in models)
        scores.append([f1_score(data.y_test, p, pos_label="rare") for p in predictions])
    ours, stock = 100 * np.transpose(scores)
    yield "F1 of a digit at 2%, 400 random labels", ours, "LogisticRegression", stock


def many_classes(draws, quick):
    n_classes = 10 if quick else 1000
    blobs = make_blobs(
        9 * n_classes, 400, centers=n_classes, cluster_std=16, random_state=0
    )
    data = datasets.split_every_third(*blobs)
    stock = make_pipeline(StandardScaler(), LogisticRegression())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        stock = baseline_accuracy(data, 2, [0], stock)
    ours = accuracy(HeteroEmbeddingClassifier(), data, 2, [0])
    yield (
        f"{n_classes:,} synthetic classes, 2 a class",
        ours,
        "LogisticRegression",
        stock,
    )


def rings(draws, quick):
    circles = make_circles(900, noise=0.05, factor=0.5, random_state=0)
    data = datasets.split_every_third(*circles, "rings")
    relu, linear = (
        accuracy(HeteroEmbeddingClassifier(activation=activation), data, 5, draws)
        for activation in ("auto", "identity")
    )
    yield "Two rings, 5 a class", relu, '`activation="identity"`', linear


def catch_all(draws, quick):
    data = datasets.load_texts("r8", quick)
    truth = 100 * np.mean(data.y_test == "crude")
    for model in (None, MINILM):
        classifier = named_classifier(["oil", "not oil"], model, quick)
        with warnings.catch_warnings(record=True) as caught, gate_without(data.name):
            warnings.simplefilter("always")
            predicted = classifier.fit(data.X).predict(data.X_test)
        name = 'Share of r8 called "oil" against "not oil", no label'
        name += ", with the encoder" * bool(model)
        name += " (warns)" * any(issubclass(w.category, UserWarning) for w in caught)
        yield name, 100 * np.mean(predicted == "oil"), "The true share", truth


def run(quick):
    cases = [unknown_language, first_label, rare_class, many_classes, rings, catch_all]
    rows = [
        [name, f"{np.mean(ours):.1f}", other, f"{np.mean(theirs):.1f}"]
        for case in progress(cases, "cases")
        for name, ours, other, theirs in case(range(1 if quick else 10), quick)
    ]
    print_table(
        "Test accuracy in %, unless the case names another measure",
        ["Case", "skhet", "Compared with", "Its figure"],
        rows,
        name="hard_cases",
    )
