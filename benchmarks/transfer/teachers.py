"""A zero-shot NLI model as a teacher, beside itself and skhet without it."""

import warnings
import zlib
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from benchmarks.common import catalog
from benchmarks.common.datasets import cache_path
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import print_table, progress
from skhet import SkhetWarning, Teacher
from skhet.data._table import Table
from skhet.embedding._protocol import Pool
from skhet.preparation._teachers import FittedTeacher

NLI = "cross-encoder/nli-deberta-v3-xsmall"
SETS = ["sst2", "sst5", "financial-phrasebank", "amazon-cf", "emotion", "uci-yelp"]
COLUMNS = [
    "Teacher alone",
    "Logistic regression on its scores",
    "skhet alone",
    "With the teacher",
    "With a random teacher",
]


def load(name, quick):
    """Return the classifier, with 500 training rows and at most 400 test rows."""
    problem = catalog.TABLE_PROBLEMS.get(name)
    classifier, data = (problem or catalog.ENCODED_PROBLEMS[f"{name}+encoder"])(quick)
    data = Bunch(**{k: v[: 400 if "test" in k else 500] for k, v in data.items()})
    return classifier.set_params(classes=np.unique(data.y)), data


def random_teacher(n_classes):
    def scores(texts):
        seeds = (zlib.crc32(text.encode()) for text in texts)
        return [np.random.default_rng(seed).normal(size=n_classes) for seed in seeds]

    return Teacher(scores, name=f"random of {n_classes}")


@cache
def nli_teacher():
    """One for all, so that the classifiers find what `nli_logits` read from disk."""
    return Teacher(NLI)


def nli_logits(texts, classes, quick):
    """Return shape (n_texts, n_classes, 3): contradiction, entailment and neutral."""
    if quick:
        return np.random.default_rng(0).normal(size=(len(texts), len(classes), 3))
    phrases = dict(zip(classes, classes, strict=True))
    table = Table.of(texts)
    asking = FittedTeacher.for_table(nli_teacher(), "", table, table.columns, phrases)
    answers = asking.ask(table, cache_path("teachers"), 0)
    return np.stack([[logits for _, logits in own] for own in answers], axis=1)


def measure(name, counts, quick):
    """Yield each count of labels a class, and the accuracies in COLUMNS."""
    classifier, data = load(name, quick)
    classes, random = classifier.classes, random_teacher(len(classifier.classes))
    logits, test_logits = (nli_logits(X, classes, quick) for X in (data.X, data.X_test))
    scaler = StandardScaler().fit(logits.reshape(len(logits), -1))
    scores, test_scores = (
        scaler.transform(own.reshape(len(own), -1)) for own in (logits, test_logits)
    )
    pool = Pool.prepare(classifier, data.X)
    test = pool.read(data.X_test)
    for count in counts:
        for seed in range(3 if count and not quick else 1):
            y = draw_naturally(data.y, count, seed)
            predicted = [classes[test_logits[:, :, 1].argmax(axis=1)]] * 2
            if (known := pd.notna(y)).any():
                stock = LogisticRegression().fit(scores[known], y[known])
                predicted[1] = stock.predict(test_scores)
            for source in None, random if quick else nli_teacher(), random:
                model = clone(classifier).set_params(source=source, random_state=seed)
                predicted.append(model.fit(pool, y).predict(test))
            yield count, *(100 * np.mean(own == data.y_test) for own in predicted)


def run(quick):
    records = []
    for name in progress(SETS[: 1 if quick else None], "data sets"):
        with warnings.catch_warnings(), gate_without(name):
            warnings.simplefilter("ignore", SkhetWarning)
            found = measure(name, [8] if quick else [0, 8, 32], quick)
            records += [(name, *own) for own in found]
    frame = pd.DataFrame(records, columns=["data", "count", *COLUMNS])
    frame.loc[frame["count"] == 0, COLUMNS[1]] = np.nan
    rows = []
    for count, own in frame.groupby("count"):
        means = own.groupby("data", sort=False)[COLUMNS].mean()
        means.loc["**Mean**"] = means.mean()
        cells = means.map(lambda value: f"{value:.1f}".replace("nan", ""))
        rows += [[count, *row] for row in cells.itertuples()]
    print_table(
        "Accuracy in %",
        ["Labels a class", "Data", *COLUMNS],
        rows,
        name="teachers",
    )
