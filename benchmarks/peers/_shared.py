"""The tasks, draws and rule for a fair setting that the peer benchmarks share."""

from functools import cache
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import Bunch

from benchmarks.common import datasets
from benchmarks.common.encoder import MULTILINGUAL, encoder
from benchmarks.common.protocol import as_lsa

# Each text target's source.
SOURCES = {**dict(datasets.TEXT_TASKS), "sib200-spa": "20news"}
PEERS = {
    "LogisticRegression": LogisticRegression(max_iter=1000),
    "LinearSVC": LinearSVC(random_state=0),
    "LabelSpreading": LabelSpreading(kernel="knn"),
    # Without the balance, the pool drifts into one class.
    "SelfTraining": SelfTrainingClassifier(
        LogisticRegression(class_weight="balanced", max_iter=1000)
    ),
}
USES_POOL = {"LabelSpreading", "SelfTraining"}
_TUNING_DRAWS = 2


def has_encoder(quick):
    """Tell whether to run the sentence encoder's rows, and say why if not."""
    if quick or find_spec("sentence_transformers") is None:
        print(
            "\nLeft out: the encoder, which needs sentence-transformers and no --quick."
        )
        return False
    return True


@cache
def load_features(name, kind, quick):
    """Unit-length rows of one `kind`: LSA, tf-idf, encoder, SURF or pixels."""
    if kind == "SURF":
        return datasets.load_images(name)
    if kind == "pixels":
        X, y = load_digits(return_X_y=True)
        return datasets.split_every_third(normalize(X), y)
    if kind == "encoder":
        data = load_encoded(name)
        X, X_test = normalize(data.X), normalize(data.X_test)
        return Bunch(X=X, y=data.y, X_test=X_test, y_test=data.y_test)
    data = datasets.load_texts(name, quick)
    if kind == "LSA":
        return as_lsa(data, quick)
    vectorizer = datasets.text_vectorizer()
    X, X_test = vectorizer.fit_transform(data.X), vectorizer.transform(data.X_test)
    return Bunch(X=X, y=data.y, X_test=X_test, y_test=data.y_test)


def at_best_setting(score, settings, n_draws):
    """Return `score(setting, draw)` for every draw, at the best of `settings`.

    The best is the one with the highest *test* score on the first draws. No user
    could choose so, which tilts each comparison toward the peer.
    """
    first = range(min(_TUNING_DRAWS, n_draws))
    trials = [[score(setting, draw) for draw in first] for setting in settings]
    best = int(np.argmax(np.mean(trials, axis=1)))
    rest = range(len(first), n_draws)
    return trials[best] + [score(settings[best], draw) for draw in rest]


def load_encoded(name):
    data, encode = datasets.load_texts(name), encoder(MULTILINGUAL).encode
    return Bunch(
        X=encode(data.X), y=data.y, X_test=encode(data.X_test), y_test=data.y_test
    )
