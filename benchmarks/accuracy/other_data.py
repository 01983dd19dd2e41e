"""Images, digits, tables, many labels, and no pool: the same defaults elsewhere."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.common import datasets
from benchmarks.common.protocol import (
    accuracy,
    baseline_accuracy,
    lsa_features,
    text_classifier,
)
from benchmarks.common.report import print_table, progress, spread
from skhet import HeteroEmbeddingClassifier

ALL = 10**9


def bundled(loader):
    return datasets.split_every_third(*loader(return_X_y=True))


def comparison(name, n_per_class, baseline, ours):
    labels = "all" if n_per_class == ALL else n_per_class
    return [name, labels, spread(baseline), spread(ours), spread(ours - baseline)]


def run(quick):
    draws = range(1 if quick else 10)
    scaled = make_pipeline(StandardScaler(), LinearSVC())
    cases = [
        ("amazon", datasets.load_images("amazon"), 2, LinearSVC()),
        ("caltech", datasets.load_images("caltech"), 2, LinearSVC()),
        ("digits", bundled(load_digits), 2, LinearSVC()),
        ("wine", bundled(load_wine), 5, scaled),
        ("breast cancer", bundled(load_breast_cancer), 5, scaled),
        (
            "Reuters, German",
            datasets.load_reuters("de"),
            2,
            make_pipeline(Normalizer(), LinearSVC()),
        ),
    ]
    rows = [
        comparison(
            name,
            n_per_class,
            baseline_accuracy(data, n_per_class, draws, baseline),
            accuracy(HeteroEmbeddingClassifier(), data, n_per_class, draws),
        )
        for name, data, n_per_class, baseline in progress(cases, "arrays")
    ]
    many = [("r8", "20news", ALL, draws[:1]), ("20news", "r8", 100, draws)]
    for target, source, n_per_class, some in progress(
        many[: 1 if quick else 2], "texts"
    ):
        classifier = text_classifier(target, source, quick)
        ours = accuracy(
            classifier, datasets.load_texts(target, quick), n_per_class, some
        )
        baseline = baseline_accuracy(lsa_features(target, quick), n_per_class, some)
        rows.append(comparison(f"{target} ← {source}", n_per_class, baseline, ours))
    header = ["Data", "Labels per class", "Baseline", "skhet", "Gain"]
    print_table("Accuracy %", header, rows)

    targets = [target for target, _ in datasets.TEXT_TASKS[: 1 if quick else 5]]
    rows = [
        without_pool(target, draws, quick) for target in progress(targets, "no pool")
    ]
    header = ["Target", "LinearSVC on tf-idf", "Without names", "With names"]
    print_table("Accuracy %, fitted on 2 labelled rows per class alone", header, rows)


def without_pool(target, draws, quick):
    data = datasets.load_texts(target, quick)
    vectorizer = datasets.text_vectorizer().set_params(min_df=1)
    classifier = text_classifier(target, None, quick, random_state=0)
    classifier.set_params(vectorizer=vectorizer, memory=None)
    # A thousand test rows are enough here, and much quicker to vectorize.
    step = max(1, len(data.y_test) // 1000)
    data = type(data)(
        X=data.X, y=data.y, X_test=data.X_test[::step], y_test=data.y_test[::step]
    )
    scores = [baseline_accuracy(data, 2, draws, make_pipeline(vectorizer, LinearSVC()))]
    for evidence in (None, "auto"):
        scores.append(
            baseline_accuracy(data, 2, draws, classifier.set_params(evidence=evidence))
        )
    return [target, *map(spread, np.array(scores))]
