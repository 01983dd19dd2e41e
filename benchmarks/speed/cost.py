"""Fits, rounds and searches against stock models or easier inputs, and size."""

import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM, encoder
from benchmarks.common.features import table_steps
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import on_one_core, print_table, progress, seconds
from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import LabeledKFold, mask_labels

# Each case yields its name, skhet's seconds, what to compare with, and that one's.


def best_seconds(quick, function, *args):
    return min(seconds(function, *args) for _ in range(1 if quick else 2))


def against_logistic_regression(quick):
    data = datasets.load_texts("sib200-eng" if quick else "banking77", quick)
    vectors = encoder(MINILM, quick).encode(data.X)
    few = mask_labels(data.y, 5, random_state=0)
    stock = LogisticRegression(C=30, max_iter=1000)
    theirs = best_seconds(quick, stock.fit, vectors, data.y)
    other = "`LogisticRegression(C=30)` on all labels"
    with_words = named_classifier(data.y, MINILM, quick).set_params(memory=None)
    for name, classifier, X in [
        ("Banking77's embeddings", HeteroEmbeddingClassifier(random_state=0), vectors),
        ("its texts with `encoder=`", with_words, data.X),
    ]:
        ours = best_seconds(quick, clone(classifier).fit, X, few)
        yield f"A fit on {name}", ours, other, theirs
        learner = ProactiveLearner(classifier, random_state=0).fit(X, few)

        def one_round(learner=learner):
            rows, _ = learner.query()
            learner.label(rows, data.y[rows])

        yield "A labelling round", best_seconds(quick, one_round), other, theirs


def against_a_forest(quick):
    for name in ["phoneme", "adult", "letter"][: 1 if quick else None]:
        data = datasets.load_table(f"tables/{name}", quick)
        stock = make_pipeline(table_steps(), RandomForestClassifier(random_state=0))
        ours, theirs = (
            best_seconds(quick, model.fit, data.X, data.y)
            for model in (HeteroEmbeddingClassifier(random_state=0), stock)
        )
        yield f"A fit on {name}, with all labels", ours, "A forest of 100 trees", theirs


def ten_times_the_rows(quick):
    sizes = [100, 1000] if quick else [10_000, 100_000]
    X, y = make_blobs(sizes[1], 200, centers=20, cluster_std=15, random_state=0)
    fit = HeteroEmbeddingClassifier(random_state=0).fit
    small, large = (
        seconds(fit, X[:n], mask_labels(y[:n], 3, random_state=0)) for n in sizes
    )
    yield f"A fit on {sizes[1]:,} x 200", large, f"{sizes[0]:,} rows", small


def ten_times_the_classes(quick):
    n_rows, counts = (200, [3, 30]) if quick else (10_000, [100, 1000])
    fit = HeteroEmbeddingClassifier(random_state=0).fit
    times = []
    for n_classes in counts:
        X, y = make_blobs(
            n_rows, 100, centers=n_classes, cluster_std=12, random_state=0
        )
        times.append(seconds(fit, X, mask_labels(y, 3, random_state=0)))
    name = f"A fit on {n_rows:,} x 100 with {counts[1]:,} classes"
    yield name, times[1], f"{counts[0]} classes", times[0]


def one_wide_row(quick):
    X, y = make_blobs(200, 100 if quick else 10_000, centers=4, random_state=0)
    times = []
    for rows in (pd.DataFrame(X).add_prefix("gene "), X):
        predict = HeteroEmbeddingClassifier(random_state=0).fit(rows, y).predict
        times.append(np.median([seconds(predict, rows[i:][:1]) for i in range(50)]))
    name = f"Predicting one row of {X.shape[1]:,} named columns"
    yield name, times[0], "An array", times[1]


def categories(quick):
    n_rows = 200 if quick else 10_000
    X, y = make_blobs(n_rows, 100, centers=5, cluster_std=15, random_state=0)
    kinds = np.array(["none", "low", "middle", "high", "top"], dtype=object)
    table = pd.DataFrame(kinds[np.digitize(X, [-15, -5, 5, 15])]).add_prefix("column ")
    few = mask_labels(y, 10, random_state=0)
    fit = HeteroEmbeddingClassifier(random_state=0).fit
    ours, theirs = (
        best_seconds(quick, fit, rows, few)
        for rows in (table, pd.get_dummies(table).to_numpy(dtype=float))
    )
    yield f"A fit on {n_rows:,} x 100 categories", ours, "Their one-hot array", theirs


def cached_search(quick):
    grid = {"n_components": [20, 80, 320], "margin": [0.1, 0.3]}
    one_cell = {name: values[-1:] for name, values in grid.items()}

    def search_seconds(cells, X, y):
        with tempfile.TemporaryDirectory() as folder:
            classifier = HeteroEmbeddingClassifier(memory=folder, random_state=0)
            folds = LabeledKFold(2 if quick else 3, random_state=0)
            return seconds(GridSearchCV(classifier, cells, cv=folds).fit, X, y)

    cases = {
        "20 Newsgroups": datasets.load_texts("20news", quick),
        "adult": datasets.load_table("tables/adult", quick),
    }
    for name, data in list(cases.items())[quick:]:
        X, y = data.X[:3000], mask_labels(data.y[:3000], 10, random_state=0)
        whole, single = (search_seconds(cells, X, y) for cells in (grid, one_cell))
        task = f"A search of 3 M_C by 2 margins on {name}, with `memory=`"
        yield task, whole, "One cell", single


def starting_the_command(quick):
    def python_seconds(*arguments):
        run = partial(subprocess.run, check=True, capture_output=True)
        return best_seconds(quick, run, [sys.executable, *arguments])

    ours = python_seconds("-m", "skhet.app", "--help")
    yield (
        "`skhet --help`",
        ours,
        "`import sklearn`",
        python_seconds("-c", "import sklearn"),
    )


def topical_counts(n_rows, n_columns, n_classes):
    """Rows of 100 words, of which 10 come from 200 that belong to the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    words = rng.integers(n_columns, size=(n_rows, 100))
    words[:, :10] = 200 * y[:, None] + rng.integers(200, size=(n_rows, 10))
    rows = np.repeat(np.arange(n_rows), 100)
    counts = (np.ones(words.size), (rows, words.ravel()))
    return sparse.csr_matrix(counts, shape=(n_rows, n_columns)), y


def footprint(X, y):
    classifier = HeteroEmbeddingClassifier(random_state=0)
    tracemalloc.start()
    classifier.fit(X, mask_labels(y, 3, random_state=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kind = "sparse" if sparse.issparse(X) else "dense"
    return [
        f"{X.shape[0]:,} x {X.shape[1]:,}, {kind}, {len(set(y))} classes",
        f"{peak / 1e6:.0f}",
        f"{len(pickle.dumps(classifier)) / 1e6:.1f}",
    ]


@on_one_core
def run(quick):
    cases = [
        against_logistic_regression,
        against_a_forest,
        ten_times_the_rows,
        ten_times_the_classes,
        one_wide_row,
        categories,
        cached_search,
        starting_the_command,
    ]
    print_table(
        "Time on one core",
        ["Task", "Seconds", "Compared with", "Ratio"],
        [
            [name, f"{ours:.3g}", other, f"{ours / theirs:.2f}"]
            for case in progress(cases, "times")
            for name, ours, other, theirs in case(quick)
        ],
        name="time",
    )
    shrink = 50 if quick else 1
    tables = [
        make_blobs(200, 50_000 // shrink, centers=4, random_state=0),
        topical_counts(10_000 // shrink, 100_000 // shrink, 10),
    ]
    print_table(
        "Megabytes",
        ["Rows", "Peak allocated in `fit`", "Pickled model"],
        [footprint(*table) for table in progress(tables, "sizes")],
        name="size",
    )
