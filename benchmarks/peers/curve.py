"""The README's picture: labelling French news with skhet, and with LinearSVC."""

import numpy as np
from sklearn.svm import LinearSVC

from benchmarks.common import datasets
from benchmarks.common.protocol import lsa_steps, text_classifier
from benchmarks.common.report import print_table, progress, save_figure, spread
from benchmarks.papers import _setup
from skhet import ProactiveLearner
from skhet.model_selection import query_curve
from skhet.plotting import QueryCurveDisplay

TARGET = "masakhanews-fra"


def measure(quick):
    """Return the columns of `query_curve`, for all four curves."""
    data = datasets.load_texts(TARGET, quick)
    texts = np.concatenate([data.X, data.X_test])
    y = np.concatenate([data.y, data.y_test])
    test = np.arange(len(data.y), len(y))
    pools = [_setup.draw_pool(len(data.y), seed) for seed in range(1 if quick else 10)]
    # A Pipeline's LSA would see only the labelled rows, which is unfair to LinearSVC.
    features = lsa_steps(True, quick).fit(data.X).transform(texts)
    ours, parts = text_classifier(TARGET, None, quick), []
    with _setup.expected_warnings():
        for name, classifier, X, strategy in progress(
            [
                ("skhet", ours, texts, "coverage"),
                ("LinearSVC", LinearSVC(random_state=0), features, "margin"),
            ],
            "Classifiers",
        ):
            learner = ProactiveLearner(
                classifier, budget=10 if quick else 40, batch_size=10, random_state=0
            )
            strategies = {f"{name}, {s} sampling": s for s in (strategy, "random")}
            cv = [(pool, test) for pool in pools]
            parts.append(query_curve(learner, X, y, strategies=strategies, cv=cv))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def run(quick):
    results = measure(quick)
    counts = np.unique(results["n_labels"])
    rows = []
    for name in dict.fromkeys(results["strategy"]):
        cells = list(map(spread, _setup.split_scores(results, name).T))
        # LinearSVC has nothing to say with no label.
        rows.append([name, *[""] * (len(counts) - len(cells)), *cells])
    print_table(
        "Test accuracy in % by number of labels, mean ± SD over draws",
        ["Method", *counts],
        rows,
        name="peers_curve",
    )
    figure, ax = _setup.new_figure(figsize=(7, 4.2))
    QueryCurveDisplay.from_results(results, score_name="Test accuracy", ax=ax)
    ax.set_title("French news, 5 classes; skhet has the class names")
    save_figure(figure, "query_curve.png")
