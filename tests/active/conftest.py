import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, HeteroEmbeddingClassifier

TOPICS = np.array(["art", "finance", "sport"], dtype=object)
# A `tol` that trains for a few epochs. Most tests here are about the learner alone.
QUICK = 0.3


@pytest.fixture
def blobs():
    """90 rows of three overlapping classes, sorted by class."""
    X, codes = make_blobs([30] * 3, 5, cluster_std=3, shuffle=False, random_state=0)
    return X, TOPICS[codes]


@pytest.fixture
def few(blobs):
    """The blobs' labels, with two of each class left."""
    return np.where(np.arange(90) % 15 == 0, blobs[1], None)


@pytest.fixture
def texts(blobs):
    """A text for each of the blobs' labels."""
    random = np.random.RandomState(0)
    return [
        " ".join([f"{topic}{letter}" for letter in random.choice(list("abcdefgh"), 6)])
        + "".join(f" any{letter}" for letter in random.choice(list("abcdefgh"), 4))
        for topic in blobs[1]
    ]


@pytest.fixture
def text_classifier():
    return HeteroEmbeddingClassifier(vectorizer=TfidfVectorizer(), tol=QUICK)


@pytest.fixture
def transfer_classifier():
    """A classifier for the blobs whose source has other columns and labels."""
    X, codes = make_blobs(40, 7, centers=2, random_state=1)
    words = [*TOPICS, "music", "tennis"]
    vectors = dict(zip(words, np.random.RandomState(0).randn(5, 300), strict=True))
    return HeteroEmbeddingClassifier(
        source=Domain(X, np.array(["music", "tennis"])[codes]),
        label_embeddings=vectors,
        tol=QUICK,
    )


@pytest.fixture
def mixed_table(blobs):
    """The blobs beside columns of most kinds, under an index that is no position."""
    frame = pd.DataFrame(blobs[0][:, :2], columns=["height", "width"])
    frame["count"] = pd.array([1, None, 3] * 30, dtype="Int64")
    frame["colour"] = pd.Categorical(["red", "blue"] * 45, ["red", "green", "blue"])
    frame["note"] = pd.array(["é", None, "字"] * 30, dtype="string")
    frame["seen"] = pd.date_range("2020-01-01", periods=90, tz="Europe/Paris")
    frame["flag"] = [True, False] * 45
    return frame.set_axis(pd.Index([f"id{90 - i}" for i in range(90)], name="id"))
