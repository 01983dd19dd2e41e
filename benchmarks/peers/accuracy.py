"""Accuracy of skhet and of scikit-learn's classifiers, on the same labels."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from benchmarks.common import datasets
from benchmarks.common.encoder import MULTILINGUAL, encoder
from benchmarks.common.protocol import text_classifier
from benchmarks.common.report import print_table, progress, spread
from benchmarks.papers._setup import accuracy, expected_warnings, paired_gain
from benchmarks.peers._shared import (
    PEERS,
    SOURCES,
    USES_POOL,
    at_best_setting,
    has_encoder,
    load_features,
)
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

TASKS = [
    *((name, "LSA") for name in SOURCES),
    ("amazon", "SURF"),
    ("caltech", "SURF"),
    ("digits", "pixels"),
]
ENCODED = ["masakhanews-fra", "masakhanews-hau", "gnad", "sib200-spa"]
UNREDUCED = "LinearSVC, tf-idf"
OURS = ["skhet, features only", "skhet, with names and source"]


def grid(peer, n_rows):
    return {
        "LogisticRegression": {"C": [1, 10, 100]},
        "LinearSVC": {"C": [0.1, 1, 10]},
        "LabelSpreading": {"n_neighbors": [7, 15, 30], "alpha": [0.2, 0.8]},
        "SelfTraining": [
            {"estimator__C": [1, 100], "threshold": [0.5, 0.75]},
            {"criterion": ["k_best"], "k_best": [n_rows // 10], "max_iter": [5]},
        ],
    }[peer]


def count_draws(n_per_class, quick):
    return 1 if n_per_class == "all" else 2 if quick else 10


def draw_labels(y, n_per_class, draw):
    n_per_class = len(y) if n_per_class == "all" else n_per_class
    return mask_labels(y, n_per_class, random_state=draw)


def peer_scores(peer, name, kind, n_per_class, quick):
    data = load_features(name, kind, quick)
    classes, codes = np.unique(data.y, return_inverse=True)

    def score(setting, draw):
        labelled = np.not_equal(draw_labels(data.y, n_per_class, draw), None)
        rows = slice(None) if peer in USES_POOL else labelled
        model = clone(PEERS[peer]).set_params(**setting)
        with warnings.catch_warnings():
            # LabelSpreading reaches no label from some rows, and divides by zero.
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(data.X[rows], np.where(labelled, codes, -1)[rows])
            return accuracy(classes[model.predict(data.X_test)], data.y_test)

    settings = ParameterGrid(grid(peer, len(codes)))
    return at_best_setting(score, settings, count_draws(n_per_class, quick))


def skhet_scores(name, kind, n_per_class, quick, *, informed):
    """`informed` adds what the peers cannot use: label vectors, and a source."""
    model, data = HeteroEmbeddingClassifier(), load_features(name, kind, quick)
    if informed and kind == "LSA":
        model = text_classifier(name, SOURCES[name], quick)
        data = datasets.load_texts(name, quick)
    elif informed:
        model.set_params(
            label_embeddings=encoder(MULTILINGUAL),
            label_terms=datasets.label_terms(),
            feature_embeddings="identity",
        )
    scores = []
    for draw in range(count_draws(n_per_class, quick)):
        model.set_params(random_state=draw)
        model.fit(data.X, draw_labels(data.y, n_per_class, draw))
        scores.append(accuracy(model.predict(data.X_test), data.y_test))
    return scores


def compare(name, kind, n_per_class, quick):
    """Return a row of the table."""
    peers = {
        peer: peer_scores(peer, name, kind, n_per_class, quick)
        for peer in PEERS
        if n_per_class != "all" or peer not in USES_POOL
    }
    if kind == "LSA":
        peers[UNREDUCED] = peer_scores("LinearSVC", name, "tf-idf", n_per_class, quick)
    ours = [
        skhet_scores(name, kind, n_per_class, quick, informed=informed)
        for informed in ([False, True] if kind in ("LSA", "encoder") else [False])
    ]
    scores = peers | dict(zip(OURS, ours, strict=False))
    best = max(peers.values(), key=np.mean)
    if len(best) > 1:
        describe, gain = spread, paired_gain(ours[-1], best)
    else:
        describe, gain = "{0[0]:.1f}".format, f"{ours[-1][0] - best[0]:+.1f}"
    columns = [*PEERS, UNREDUCED, *OURS]
    return [
        name,
        kind,
        *(describe(scores[c]) if c in scores else "" for c in columns),
        gain,
    ]


def run(quick):
    tasks = [("masakhanews-hau", "LSA"), ("digits", "pixels")] if quick else TASKS
    if has_encoder(quick):
        tasks = tasks + [(name, "encoder") for name in ENCODED]
    with expected_warnings():
        for n_per_class in [2, "all"] if quick else [2, 5, "all"]:
            print_table(
                f"Test accuracy in %, mean ± SD; labels per class: {n_per_class}",
                ["Target", "Features", *PEERS, UNREDUCED, *OURS, "skhet - best peer"],
                [
                    compare(*task, n_per_class, quick)
                    for task in progress(tasks, "Tasks")
                ],
            )
