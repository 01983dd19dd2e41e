"""Tables, beside a random forest and gradient boosting on skrub's features."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from skrub import StringEncoder, TableVectorizer

from benchmarks.accuracy.wide import draws
from benchmarks.common import catalog
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress

# Every third table in alphabetical order.
TABLES = catalog.TABLES[::3]
COUNTS = [3, 10, 40, "all"]


def forest(n_labels, seed):
    return RandomForestClassifier(random_state=seed)


def boosting(n_labels, seed):
    """With its default of 20 rows a leaf, it could not split fewer than 40 rows."""
    leaf = int(np.clip(n_labels // 10, 1, 20))
    return HistGradientBoostingClassifier(min_samples_leaf=leaf, random_state=seed)


def on_skrub_features(make_model, data, labels, seed):
    """The vectorizer is fitted on all training rows, as skhet's features are."""
    vectorizer = TableVectorizer(high_cardinality=StringEncoder(random_state=seed))
    rows, known = vectorizer.fit_transform(data.X), np.not_equal(labels, None)
    model = make_model(known.sum(), seed).fit(rows[known], labels[known])
    return model.predict(vectorizer.transform(data.X_test))


def measure(name, quick):
    """Yield the accuracy and the time of each model, count and draw."""
    classifier, data = catalog.table(name, quick)

    def skhet(labels, seed):
        model = clone(classifier).set_params(random_state=seed)
        return model.fit(data.X, labels).predict(data.X_test)

    methods = {
        "Random forest": lambda *draw: on_skrub_features(forest, data, *draw),
        "Gradient boosting": lambda *draw: on_skrub_features(boosting, data, *draw),
        "skhet": skhet,
    }
    for count in COUNTS[: 1 if quick else None]:
        for seed, labels in draws(data.y, count, quick):
            for method, predict in methods.items():
                start = time.process_time()
                with warnings.catch_warnings(), gate_without(name):
                    warnings.simplefilter("ignore", UserWarning)
                    accuracy = 100 * np.mean(predict(labels, seed) == data.y_test)
                yield count, method, name, accuracy, time.process_time() - start


def summary(results):
    for count, own in results.groupby("count", sort=False):
        means = own.groupby("method", sort=False).mean()
        accuracy = own["accuracy"].droplevel("count").unstack("method")
        leads = accuracy.pop("skhet") - accuracy.max(axis=1)
        yield [
            count,
            *(
                f"{row.accuracy:.1f} in {row.seconds:.2f} s"
                for row in means.itertuples()
            ),
            f"{leads.min():+z.1f} ({leads.idxmin()})",
        ]


def run(quick):
    names = progress(TABLES[: 1 if quick else None], "tables")
    results = pd.DataFrame(
        [record for name in names for record in measure(name, quick)],
        columns=["count", "method", "table", "accuracy", "seconds"],
    )
    print_table(
        f"Mean accuracy in % on {len(TABLES)} tables, and the time to fit and predict",
        ["Labels a class", *results["method"].unique(), "skhet's worst lead"],
        summary(results.groupby(["count", "method", "table"], sort=False).mean()),
        name="peers_tables",
    )
