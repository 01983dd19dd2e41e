"""Time of skhet and of its peers, from raw texts to predictions, with no cache."""

import warnings

import numpy as np
from sklearn.base import clone

from benchmarks.common import datasets
from benchmarks.common.encoder import MULTILINGUAL, encoder
from benchmarks.common.protocol import lsa_steps, text_classifier
from benchmarks.common.report import print_table, progress, seconds, spread
from benchmarks.peers._shared import PEERS, SOURCES, USES_POOL, has_encoder
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

# Settings at which the semi-supervised peers do use the pool.
SETTINGS = {
    "LabelSpreading": {"n_neighbors": 15, "alpha": 0.8},
    "SelfTraining": {"estimator__C": 100, "threshold": 0.5},
}
ENCODER = "Sentence encoder, LogisticRegression"


def time_once(name, draw, quick, with_encoder):
    """Return {method: (seconds to fit, seconds to predict the test rows)}."""
    data = datasets.load_texts(name, quick)
    few = mask_labels(data.y, 2, random_state=draw)
    labelled = np.not_equal(few, None)
    codes = np.where(labelled, np.unique(data.y, return_inverse=True)[1], -1)

    def fit_and_predict(model, X, y, X_test):
        return np.array([seconds(model.fit, X, y), seconds(model.predict, X_test)])

    # The peers share their features, and each is charged for them in full.
    steps = lsa_steps(is_text=True, quick=quick)
    X, fitting = timed(steps.fit_transform, data.X)
    X_test, predicting = timed(steps.transform, data.X_test)
    times = {}
    for peer, model in PEERS.items():
        rows = slice(None) if peer in USES_POOL else labelled
        model = clone(model).set_params(**SETTINGS.get(peer, {}))
        own = fit_and_predict(model, X[rows], codes[rows], X_test)
        times[peer] = own + np.array([fitting, predicting])
    if with_encoder:
        # A linear head needs only the labelled rows encoded.
        X, fitting = timed(encoder(MULTILINGUAL).encode, list(data.X[labelled]))
        X_test, predicting = timed(encoder(MULTILINGUAL).encode, list(data.X_test))
        own = fit_and_predict(
            clone(PEERS["LogisticRegression"]), X, codes[labelled], X_test
        )
        times[ENCODER] = own + np.array([fitting, predicting])
    plain = HeteroEmbeddingClassifier(vectorizer=datasets.text_vectorizer())
    informed = text_classifier(name, SOURCES[name], quick).set_params(memory=None)
    for method, model in [
        ("skhet, features only", plain),
        ("skhet, with names", clone(informed).set_params(source=None)),
        ("skhet, with names and source", informed),
    ]:
        model.set_params(random_state=draw)
        times[method] = fit_and_predict(model, data.X, few, data.X_test)
    return times


def timed(function, rows):
    outputs = []
    elapsed = seconds(lambda: outputs.append(function(rows)))
    return outputs[0], elapsed


def run(quick):
    with_encoder = has_encoder(quick)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of accuracy, which `peers` measures
        # Imports, the vector file and the encoder load once, outside the timings.
        time_once("masakhanews-fra", 0, quick=True, with_encoder=False)
        if with_encoder:
            encoder(MULTILINGUAL).encode(["warm up"])
        for name in ["masakhanews-fra"] if quick else ["masakhanews-fra", "r8"]:
            # Encoding R8's test rows would take minutes.
            runs = [
                time_once(name, draw, quick, with_encoder and name != "r8")
                for draw in progress(range(1 if quick else 2), name)
            ]
            times = {method: np.array([r[method] for r in runs]) for method in runs[0]}
            baseline = times["LinearSVC"].mean(axis=0)
            data = datasets.load_texts(name, quick)
            print_table(
                f"{name}: {len(data.y):,} training and {len(data.y_test):,} test texts",
                [
                    "Method",
                    "Fit, s",
                    "Predict, s",
                    "Fit / LinearSVC",
                    "Predict / LinearSVC",
                ],
                [
                    [
                        method,
                        *(spread(column, 2) for column in table.T),
                        *(f"{ratio:.1f}" for ratio in table.mean(axis=0) / baseline),
                    ]
                    for method, table in times.items()
                ],
            )
