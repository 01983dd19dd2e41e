"""Very wide and many-class fits, and what `memory=` saves in a search."""

import tempfile
import tracemalloc

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

from benchmarks.common import datasets
from benchmarks.common.protocol import text_classifier
from benchmarks.common.report import print_table, progress, seconds
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, mask_labels


def topical_counts(n_rows, n_columns, n_classes):
    """Rows of 100 words, of which 10 come from 200 that belong to the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    words = rng.integers(n_columns, size=(n_rows, 100))
    words[:, :10] = 200 * y[:, None] + rng.integers(200, size=(n_rows, 10))
    rows = np.repeat(np.arange(n_rows), 100)
    counts = (np.ones(words.size), (rows, words.ravel()))
    return sparse.csr_matrix(counts, shape=(n_rows, n_columns)), y


def large_fit(name, X, y, **parameters):
    data = datasets.split_every_third(X, y)
    classifier = HeteroEmbeddingClassifier(random_state=0, **parameters)
    tracemalloc.start()
    taken = seconds(classifier.fit, data.X, mask_labels(data.y, 3, random_state=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    score = classifier.score(data.X_test, data.y_test)
    return [
        name,
        data.X.shape,
        f"{taken:.0f}",
        f"{peak / 1e9:.2f}",
        f"{100 * score:.1f}",
    ]


def cached_search(quick):
    french = datasets.load_texts("masakhanews-fra", quick)
    labels = mask_labels(french.y, 5, random_state=0)
    classifier = text_classifier("masakhanews-fra", "20news", quick, random_state=0)
    grid = {"n_components": [4, 40, 320], "margin": [0.05, 0.1, 0.5, 1.0]}
    grid = {"margin": [0.1]} if quick else grid
    cv = LabeledKFold(3, random_state=0)
    # The vector file is read once a process, so neither side pays for that.
    clone(classifier).set_params(source=None, memory=None).fit(french.X, labels)
    cold_fits = [
        seconds(
            clone(classifier).set_params(memory=None).fit,
            french.X[train],
            labels[train],
        )
        for train, _ in cv.split(french.X, labels)
    ]
    with tempfile.TemporaryDirectory() as folder:
        search = GridSearchCV(
            classifier.set_params(memory=folder), grid, cv=cv, refit=False
        )
        cached = seconds(search.fit, french.X, labels)
    cold = sum(cold_fits) * len(search.cv_results_["params"])
    return [f"{cold:.0f}", f"{cached:.0f}", f"{cached / cold:.2f}"]


def run(quick):
    n_rows, n_columns, n_classes = (300, 2000, 10) if quick else (15_000, 100_000, 1000)
    wide = topical_counts(n_rows, n_columns, 10)
    many = make_blobs(n_rows, 200, centers=n_classes, cluster_std=10, random_state=0)
    cases = [
        ("Sparse columns", wide, {}),
        ("The same, lsa_components=None", wide, {"lsa_components": None}),
        (f"{n_classes} classes", many, {}),
    ]
    rows = [
        large_fit(name, *data, **more) for name, data, more in progress(cases, "fits")
    ]
    header = ["Case", "Shape", "Seconds", "Peak GB allocated", "Accuracy %"]
    print_table("Large fits, 3 labels per class", header, rows)
    header = ["Cold fits, s", "Search with memory, s", "Ratio"]
    print_table(
        "12 candidates x 3 folds, 20news to French", header, [cached_search(quick)]
    )
