"""Eight labels of each class on the panel's unequal sets, and `class_prior`.

A set is unequal if its commonest class has at least twice the training rows of its
rarest. Each figure comes from a gate that was fitted without that data set.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.accuracy.wide import LOGISTIC, stock_features
from benchmarks.common import catalog
from benchmarks.common.datasets import cache_path
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress
from skhet import SkhetWarning
from skhet.embedding._protocol import Pool
from skhet.model_selection import mask_labels

PROBLEMS = catalog.TABLE_PROBLEMS | catalog.ENCODED_PROBLEMS
N_PER_CLASS = 8
N_DRAWS = 3
COMMONEST = "Always the commonest class"
PLAIN = "skhet"
TRUE = "skhet with the true shares"
ROUGH = "skhet with shares off by a quarter"


def off_by_a_quarter(shares, seed):
    """Move every share by a quarter of itself, up and down in turn by size.

    The commonest class goes up in one draw and down in the next. It takes the rest
    where there are two classes, as whoever states one share has stated both.
    """
    signs = (-1) ** (seed + np.arange(len(shares)))
    rough = shares.sort_values(ascending=False) * (1 + signs / 4)
    if len(rough) == 2:
        rough.iloc[0] = 1 - rough.iloc[1]
    return rough / rough.sum()


def one_set(name, classifier, data, quick):
    """Yield each model's test accuracy in %, for each draw of the labels."""
    shares = pd.Series(data.y).value_counts(normalize=True)
    rows, test_rows = stock_features(classifier, data.X, data.X_test, np.unique(data.y))
    logistic = LogisticRegression(C=1 if data.X.ndim == 2 else 10, max_iter=1000)
    pool = Pool.prepare(classifier, data.X)
    test = pool.read(data.X_test)
    for seed in range(1 if quick else N_DRAWS):
        labels = mask_labels(data.y, N_PER_CLASS, random_state=seed)
        kept = np.flatnonzero(np.not_equal(labels, None))
        predicted = {
            COMMONEST: shares.idxmax(),
            LOGISTIC: logistic.fit(rows[kept], data.y[kept]).predict(test_rows),
        }
        priors = {PLAIN: None, TRUE: shares, ROUGH: off_by_a_quarter(shares, seed)}
        for title, prior in priors.items():
            model = clone(classifier).set_params(class_prior=prior, random_state=seed)
            predicted[title] = model.fit(pool, labels).predict(test)
        for title, own in predicted.items():
            yield name.partition("+")[0], title, 100 * np.mean(own == data.y_test)


def measure(quick):
    """Return the mean accuracies, with a row for each set and a column a model."""
    records = []
    for name in progress(list(PROBLEMS)[: 1 if quick else None], "data sets"):
        classifier, data = PROBLEMS[name](quick)
        _, sizes = np.unique(data.y, return_counts=True)
        if sizes.max() < 2 * sizes.min() and not quick:
            continue
        with warnings.catch_warnings(), gate_without(name):
            warnings.simplefilter("ignore", SkhetWarning)
            records += one_set(name, classifier, data, quick)
    frame = pd.DataFrame(records, columns=["data", "model", "accuracy"])
    return frame.pivot_table("accuracy", "data", "model", sort=False)


def worst(leads):
    return f"{leads.min():+z.1f} ({leads.idxmin()})"


def summary(results):
    for title, own in results.items():
        over_commonest = own - results[COMMONEST]
        yield [
            title,
            f"{own.mean():.1f}",
            (over_commonest < -2).sum(),
            "" if title == COMMONEST else worst(over_commonest),
            "" if title in (COMMONEST, LOGISTIC) else worst(own - results[LOGISTIC]),
        ]


def run(quick):
    results = measure(quick)
    if not quick:
        results.to_csv(cache_path("class_sizes.csv"))
    print_table(
        f"Accuracy in % on {len(results)} sets with unequal classes, "
        f"given {N_PER_CLASS} labels of each class",
        [
            "Model",
            "Mean",
            "Sets over 2 below the commonest class",
            "Worst set, against that class",
            "Worst set, against logistic regression",
        ],
        summary(results),
        name="class_sizes",
    )
