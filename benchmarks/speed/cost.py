"""A fit and a round against stock models, growth with the rows, and size."""

import pickle
import tempfile
import tracemalloc

import numpy as np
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
from benchmarks.common.protocol import named_classifier, text_classifier
from benchmarks.common.report import print_table, progress, seconds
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


def cached_search(quick):
    french = datasets.load_texts("masakhanews-fra", quick)
    labels = mask_labels(french.y, 5, random_state=0)
    classifier = text_classifier("masakhanews-fra", None, quick, random_state=0)
    grid = {"alpha": [3] if quick else [3, 30], "n_components": [2, 320]}
    search = GridSearchCV(classifier, grid, cv=LabeledKFold(2, random_state=0))
    # The vector file is read once a process, so neither side pays for that.
    classifier.set_params(memory=None).fit(french.X, labels)
    cold = seconds(search.fit, french.X, labels)
    with tempfile.TemporaryDirectory() as folder:
        classifier.set_params(memory=folder)
        cached = seconds(search.fit, french.X, labels)
    yield "A small search on French news with `memory=`", cached, "No cache", cold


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


def run(quick):
    cases = [
        against_logistic_regression,
        against_a_forest,
        ten_times_the_rows,
        cached_search,
    ]
    print_table(
        "Time on one core",
        ["Task", "Seconds", "Compared with", "Ratio"],
        [
            [name, f"{ours:.1f}", other, f"{ours / theirs:.2f}"]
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
