"""Zhang's Fig. 1: raw counts with and without the published RBM features."""

from collections import defaultdict
from functools import cache
from itertools import combinations
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import Bunch

from benchmarks.common.datasets import load_texts
from benchmarks.common.report import print_table, progress
from skhet import Domain, RBMFeatureAugmenter

GROUPS = ("comp", "rec", "sci", "talk")


@cache
def load_groups(quick):
    """Counts of 5,000 words in the four top-level groups of 20 Newsgroups."""
    news = load_texts("20news", quick)

    def keep(texts, labels):
        groups = np.array([label.split(".")[0] for label in labels])
        kept = np.isin(groups, GROUPS)
        return texts[kept], groups[kept]

    texts, y = keep(news.X, news.y)
    test_texts, y_test = keep(news.X_test, news.y_test)
    vectorizer = CountVectorizer(
        stop_words="english",
        token_pattern=r"\b[a-zA-Z]{2,}\b",
        max_features=5000,
        dtype=np.float64,
    )
    X = vectorizer.fit_transform(texts)
    return Bunch(X=X, y=y, X_test=vectorizer.transform(test_texts), y_test=y_test)


def pair_task(data, pair):
    """The rows of two groups, and as `others` the training rows of the rest."""
    train, test = np.isin(data.y, pair), np.isin(data.y_test, pair)
    return Bunch(
        X=data.X[train],
        y=data.y[train],
        X_test=data.X_test[test],
        y_test=data.y_test[test],
        others=data.X[~train],
    )


def draw_rows(y, n_per_class, seed):
    rng = np.random.default_rng(1000 + seed)
    by_class = [np.flatnonzero(y == label) for label in np.unique(y)]
    return np.concatenate([rng.permutation(rows)[:n_per_class] for rows in by_class])


def accuracy(classifier, X, y, X_test, y_test):
    """Of a two-class linear model; LibSVM's own `predict` is far slower."""
    classifier.fit(X, y)
    weights = classifier.coef_
    weights = weights.toarray() if hasattr(weights, "toarray") else weights
    second = X_test @ weights[0] + classifier.intercept_ > 0
    return 100 * np.mean(classifier.classes_[second.astype(int)] == y_test)


def run(quick):
    sizes, n_draws = ((40,), 1) if quick else ((40, 80, 240), 20)
    pairs = list(combinations(GROUPS, 2))[: 1 if quick else None]
    classifiers = {
        "LibSVM": SVC(kernel="linear"),
        "LinearSVC": LinearSVC(max_iter=100_000, random_state=0),
    }
    scores = defaultdict(list)
    for pair in progress(pairs, "pairs"):
        task = pair_task(load_groups(quick), pair)
        with TemporaryDirectory() as memory:
            augmenter = RBMFeatureAugmenter(
                Domain(task.others),
                centered=False,
                weight="alignment",
                max_iter=2 if quick else "auto",
                memory=memory,
                random_state=0,
            )
            for size in sizes:
                for seed in range(n_draws):
                    rows = draw_rows(task.y, size // 2, seed)
                    X, y = task.X[rows], task.y[rows]
                    inputs = [
                        (X, task.X_test),
                        (
                            augmenter.fit_transform(X, y),
                            augmenter.transform(task.X_test),
                        ),
                    ]
                    for name, model in classifiers.items():
                        scores[name, pair, size].append(
                            [accuracy(model, A, y, B, task.y_test) for A, B in inputs]
                        )

    # Each has the shape pairs x sizes x draws x (raw, augmented).
    libsvm, liblinear = (
        np.array([[scores[name, pair, n] for n in sizes] for pair in pairs])
        for name in classifiers
    )
    rows = {
        **dict(zip(map("/".join, pairs), libsvm, strict=True)),
        "Mean": libsvm.mean(axis=0),
        "Mean with `LinearSVC`": liblinear.mean(axis=0),
    }
    print_table(
        "Accuracy in % on raw counts → with RBM features",
        ["Pair", *(f"{size} labels" for size in sizes)],
        [[label, *map(_before_and_after, cells)] for label, cells in rows.items()],
        name="rbm_paper",
    )


def _before_and_after(draws):
    raw, augmented = draws.T
    return f"{raw.mean():.1f} → {augmented.mean():.1f}"
