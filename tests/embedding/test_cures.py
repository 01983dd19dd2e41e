"""What the classifier's errors and warnings advise does cure them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, HeteroEmbeddingClassifier, Teacher

RANDOM = np.random.RandomState(0)
CODES = np.arange(60) % 2
X = RANDOM.normal(size=(60, 2)) + 3 * np.eye(2)[CODES]
FRAME = pd.DataFrame(X, columns=["purr", "bark"])
Y = np.array(["cat", "dog"])[CODES]
TEXTS = [f"{name} {RANDOM.choice(['sat', 'ran'])}" for name in Y]
TAGS = [[name] for name in Y[:-1]] + [["cat", "dog"]]
VECTORS = {"cat": [1.0, 0.0], "dog": [0.0, 1.0]}
ALIKE = {"cat": [1.0, 0.0], "dog": [-1.0, 0.0], "hound": [0.0, 1.0]}
ONE_CLASS = {"X": TEXTS, "y": ["cat"] + [None] * 59}
FIT_ARGUMENTS = {"X", "y", "sample_weight", "weak_labels"}


def guess(rows):
    return np.where(rows["purr"] > rows["bark"], "cat", "dog")


# The start of the message, what provokes it, and each change that it advises.
CASES = [
    (
        "activation='relu' applies",
        {"activation": "relu", "n_components": None},
        [{"n_components": 20}],
    ),
    ("would need about", {"n_components": 10**12}, [{"n_components": 300}]),
    ("still falling", {"max_iter": 1}, [{"max_iter": 200}]),
    ("still falling", {"max_iter": 8, "tol": 0, "alpha": 0}, [{"tol": 0.99}]),
    ("requires y", {"X": TEXTS, "y": None}, [{"classes": ["cat", "dog"]}]),
    ("at least two classes", ONE_CLASS, [{"y": Y}, {"classes": ["cat", "dog"]}]),
    (
        "No row of y has a tag",
        {"X": TEXTS, "y": [[], *[None] * 59], "multilabel": True},
        [{"classes": ["cat", "dog"]}],
    ),
    ("head='softmax'", {"y": TAGS, "head": "softmax"}, [{"head": "nearest"}]),
    (
        "class_weight weighs a row",
        {"y": TAGS, "class_weight": "balanced"},
        [{"class_weight": None, "sample_weight": 1 + CODES}],
    ),
    (
        "span only 1",
        {"y": TAGS, "label_embeddings": ALIKE, "feature_embeddings": None},
        [{"label_terms": {"dog": "hound"}}, {"label_embeddings": None}],
    ),
    (
        "have no names",
        {"label_embeddings": VECTORS},
        [
            {"X": TEXTS, "vectorizer": TfidfVectorizer()},
            {"feature_embeddings": "identity"},
            {"feature_embeddings": None},
        ],
    ),
    (
        "label_embeddings is None",
        {"feature_embeddings": "identity"},
        [{"label_embeddings": VECTORS}],
    ),
    (
        "Rename the guesser",
        {"weak_labels": {"names": Y}},
        [{"weak_labels": {"rule": Y}}],
    ),
    (
        "a name of its own",
        {"X": FRAME, "source": [Domain(FRAME, Y, name="a"), Teacher(guess, name="a")]},
        [{"source": [Domain(FRAME, Y, name="a"), Teacher(guess, name="b")]}],
    ),
    (
        "Write Domain",
        {"X": FRAME, "source": Domain(FRAME)},
        [{"source": Domain(FRAME, Y)}],
    ),
]


def fit(options):
    """Fit with these parameters and arguments, and raise any warning."""
    options = {"X": X, "y": Y, "random_state": 0} | options
    arguments = {name: options.pop(name) for name in FIT_ARGUMENTS & options.keys()}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return HeteroEmbeddingClassifier(**options).fit(**arguments)


@pytest.mark.parametrize(("message", "cause", "cures"), CASES)
def test_the_advice_works(message, cause, cures):
    with pytest.raises((ValueError, UserWarning), match=message):
        fit(cause)
    for cure in cures:
        assert fit(cause | cure).classes_.tolist() == ["cat", "dog"]
