import os

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import Bunch
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

TOPICS = ["health", "money", "sport"]
SOURCE_TOPICS = ["medicine", "banking", "football"]


def pytest_configure():
    # Each worker of `pytest -n` would start a thread for every core, and they stall.
    n_workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    if n_workers > 1:
        threadpool_limits(max(joblib.cpu_count() // n_workers, 1))


@pytest.fixture(scope="session")
def real_data():
    """The loaders of the public data sets, if the data is here."""
    if "SKHET_DATA" not in os.environ:
        pytest.skip("SKHET_DATA is not set: see benchmarks/README.md for the data")
    return datasets


@pytest.fixture(scope="session")
def downloads():
    """For tests that fetch real models from Hugging Face."""
    if not os.environ.get("SKHET_DOWNLOADS"):
        pytest.skip("SKHET_DOWNLOADS is not set, so no model is downloaded")


@pytest.fixture(scope="session")
def make_bert(tmp_path_factory):
    """Writes a tiny random encoder into a new folder: see `tiny_bert.write_bert`."""
    pytest.importorskip("onnxruntime")
    from tests.tiny_bert import write_bert

    return lambda **options: write_bert(tmp_path_factory.mktemp("bert"), **options)


def make_texts(language, n_rows, rng):
    """Each topic has words of its own language, and names that languages share."""
    topics = np.arange(n_rows) % 3
    texts = [
        " ".join(
            [f"{language}{topic}w{i}x" for i in rng.integers(40, size=5)]
            + [f"name{topic}n{i}x" for i in rng.integers(10, size=2)]
            + [f"{language}filler{i}x" for i in rng.integers(200, size=14)]
        )
        for topic in topics
    ]
    return texts, topics


@pytest.fixture(scope="session")
def corpus():
    """A target and a source in two made-up languages, and vectors for a few words."""
    rng = np.random.default_rng(0)
    axes = rng.normal(size=(3, 20))
    vectors = {}
    for topic, axis in enumerate(axes):
        words = [TOPICS[topic], SOURCE_TOPICS[topic]]
        words += [f"fr{topic}w{i}x" for i in range(15)]
        vectors |= {word: axis + 0.4 * rng.normal(size=20) for word in words}
    X, topics = make_texts("fr", 240, rng)
    source_X, source_topics = make_texts("en", 150, rng)
    y = np.array(TOPICS)[topics]
    return Bunch(
        X=X[:150],
        y=y[:150],
        few=mask_labels(y[:150], 2, random_state=0),
        X_test=X[150:],
        y_test=y[150:],
        source=Domain(source_X, np.array(SOURCE_TOPICS)[source_topics]),
        vectors=vectors,
        classes=TOPICS,
    )


@pytest.fixture
def text_classifier(corpus):
    return HeteroEmbeddingClassifier(
        vectorizer=TfidfVectorizer(),
        source=corpus.source,
        label_embeddings=corpus.vectors,
        lsa_components=50,
        random_state=0,
    )


@pytest.fixture(scope="session")
def blobs():
    """Whole numbers, so that every numeric type holds the same values."""
    X, codes = make_blobs(90, 6, cluster_std=3, random_state=0)
    y = np.array(TOPICS)[codes]
    return Bunch(X=X.round(), y=y, codes=codes, few=mask_labels(y, 3, random_state=0))
