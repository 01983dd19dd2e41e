"""Every row labelled: texts and tables of 5,000 to 12,000 rows, beside stock models.

The tables are synthetic, as the real ones have at most 3,000 rows. Their settings are
`GENERATORS` in common/datasets.py. Each figure comes from a gate that was fitted
without that data set.
"""

from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.common import catalog
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress, seconds


class Result(NamedTuple):
    accuracy: float
    fit_seconds: float


def measure(model, data):
    fit_seconds = seconds(model.fit, data.X, data.y)
    return Result(100 * model.score(data.X_test, data.y_test), fit_seconds)


def text_baselines(classifier):
    """The baseline gets the classifier's own vectorizer, if that has one."""
    words = clone(classifier.vectorizer or TfidfVectorizer(sublinear_tf=True))
    return [make_pipeline(words, LinearSVC(random_state=0))]


def table_baselines(classifier):
    return [
        HistGradientBoostingClassifier(random_state=0),
        RandomForestClassifier(random_state=0),
    ]


def compare(problems, baselines, quick):
    """Yield a line for each problem, and then the means."""
    figures = []
    for name in progress(list(problems)[: 1 if quick else None], "data sets"):
        classifier, data = problems[name](quick)
        stock = [measure(model, data) for model in baselines(classifier)]
        with gate_without(name):
            ours = measure(classifier.set_params(random_state=0), data)
        best = max(stock)
        accuracies = [result.accuracy for result in (*stock, ours)]
        lead = ours.accuracy - best.accuracy
        figures.append([*accuracies, lead, ours.fit_seconds / best.fit_seconds])
        title = name.replace("+vectorizer", ", with `vectorizer=`")
        yield [title, f"{len(data.y):,}", *cells(figures[-1])]
    yield ["Mean", "", *cells(np.mean(figures, axis=0))]


def cells(figures):
    *accuracies, lead, ratio = figures
    return [*(f"{x:.1f}" for x in accuracies), f"{lead:+z.1f}", f"{ratio:.1f}"]


def run(quick):
    print_table(
        "Accuracy in % on texts, with every row labelled and no encoder",
        ["Data", "Labels", "tf-idf and LinearSVC", "skhet", "Lead", "Times as slow"],
        compare(catalog.LARGE_TEXT_PROBLEMS, text_baselines, quick),
        name="many_labels_texts",
    )
    print_table(
        "Accuracy in % on synthetic tables, with every row labelled",
        [
            "Data",
            "Labels",
            "Gradient boosting",
            "Random forest",
            "skhet",
            "Lead over the better",
            "Times as slow as that",
        ],
        compare(catalog.LARGE_TABLE_PROBLEMS, table_baselines, quick),
        name="many_labels_tables",
    )
