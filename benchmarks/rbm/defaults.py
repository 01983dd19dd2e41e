"""RBMFeatureAugmenter's defaults against tf-idf and LSA, and on other data."""

from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import Bunch

from benchmarks.common import datasets
from benchmarks.common.report import print_table, progress, spread
from benchmarks.rbm.paper import draw_rows, load_groups, pair_task
from skhet import Domain, RBMFeatureAugmenter

PAIRS = [("comp", "talk"), ("rec", "sci"), ("sci", "talk")]


def transformed(data, transformer):
    X = transformer.fit_transform(data.X)
    X_test = transformer.transform(data.X_test)
    return Bunch(X=X, y=data.y, X_test=X_test, y_test=data.y_test)


def lsa(n_components, with_raw):
    """Unit-length LSA features, alone or after the raw columns."""
    reduced = make_pipeline(TruncatedSVD(n_components, random_state=0), Normalizer())
    return make_union(FunctionTransformer(), reduced) if with_raw else reduced


def accuracies(task, n_per_class, n_draws, augmenter=None):
    """The test accuracy of LinearSVC for each draw of labelled rows."""
    steps = [] if augmenter is None else [augmenter]
    model = make_pipeline(*steps, LinearSVC(max_iter=100_000, random_state=0))
    draws = (draw_rows(task.y, n_per_class, seed) for seed in range(n_draws))
    return 100 * np.array(
        [
            model.fit(task.X[rows], task.y[rows]).score(task.X_test, task.y_test)
            for rows in draws
        ]
    )


def newsgroups(quick, augmenter):
    sizes, n_draws = ((40,), 1) if quick else ((40, 80, 240), 20)
    tfidf = transformed(load_groups(quick), TfidfTransformer(sublinear_tf=True))
    baselines = {
        "tf-idf": tfidf,
        "LSA-20": transformed(tfidf, lsa(20, with_raw=False)),
        "LSA-100": transformed(tfidf, lsa(100, with_raw=False)),
        "tf-idf + LSA-20": transformed(tfidf, lsa(20, with_raw=True)),
    }
    pairs, scores = PAIRS[: 1 if quick else None], defaultdict(list)
    for pair in progress(pairs, "pairs"):
        task = pair_task(tfidf, pair)
        methods = {name: (pair_task(d, pair), None) for name, d in baselines.items()}
        methods["tf-idf + RBM, target rows included"] = task, augmenter(tfidf.X)
        methods["tf-idf + RBM, other groups alone"] = task, augmenter(task.others)
        methods["the same, with weight=1"] = task, augmenter(task.others, weight=1)
        for name, (data, step) in methods.items():
            for size in sizes:
                scores[name, size].append(accuracies(data, size // 2, n_draws, step))
    print_table(
        "Accuracy in %: each pair at 40 labels, then the mean of the three",
        ["Features", *map("/".join, pairs), *(f"{size} labels" for size in sizes)],
        [
            [name]
            + [f"{draws.mean():.1f}" for draws in scores[name, 40]]
            + [spread(np.mean(scores[name, size], axis=0)) for size in sizes]
            for name in methods
        ],
        name="rbm_defaults",
    )


def other_tasks(quick):
    for name in ["masakhanews-fra"] if quick else ["r8", "masakhanews-fra", "gnad"]:
        yield (
            name,
            transformed(datasets.load_texts(name, quick), datasets.text_vectorizer()),
        )
    if not quick:
        yield "amazon images", datasets.load_images("amazon")
        yield "digits", datasets.split_every_third(*load_digits(return_X_y=True))
    for name, load in [("wine", load_wine), ("breast cancer", load_breast_cancer)]:
        table = datasets.split_every_third(*load(return_X_y=True))
        yield name, transformed(table, StandardScaler())


def other_data(quick, augmenter):
    n_draws = 1 if quick else 10
    rows = []
    for name, task in progress(other_tasks(quick), "data sets"):
        raw = accuracies(task, 5, n_draws)
        augmented = accuracies(task, 5, n_draws, augmenter(task.X))
        reduced = "-"
        if sparse.issparse(task.X):
            with_lsa = transformed(task, lsa(20, with_raw=True))
            reduced = f"{accuracies(with_lsa, 5, n_draws).mean():.1f}"
        means = f"{raw.mean():.1f}", reduced, f"{augmented.mean():.1f}"
        rows.append([name, *means, spread(augmented - raw)])
    print_table(
        "Accuracy in % at 5 labels a class",
        ["Data", "Raw", "+ LSA-20", "+ RBM", "Gain of the RBM"],
        rows,
        name="rbm_other_data",
    )


def run(quick):
    with TemporaryDirectory() as memory:

        def augmenter(rows, **parameters):
            if quick:
                parameters["max_iter"] = 2
            return RBMFeatureAugmenter(
                Domain(rows), memory=memory, random_state=0, **parameters
            )

        newsgroups(quick, augmenter)
        other_data(quick, augmenter)
