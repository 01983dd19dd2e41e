"""With many labels, the defaults keep up with stock models."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from skhet import HeteroEmbeddingClassifier


def bags_of_words(n_rows, n_classes, n_words):
    """Each class favours words of its own, most of them too rare for LSA to keep."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    own = rng.integers(n_words // n_classes, size=(n_rows, 6)) * n_classes + y[:, None]
    words = np.hstack([own, rng.integers(n_words, size=(n_rows, 14))])
    starts = np.arange(0, words.size + 1, words.shape[1])
    counts = sparse.csr_matrix((np.ones(words.size), words.ravel(), starts))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


def test_the_network_keeps_what_the_words_expert_learnt():
    X, y = bags_of_words(3000, n_classes=10, n_words=2000)
    models = [HeteroEmbeddingClassifier(lsa_components=50, random_state=0), LinearSVC()]
    ours, stock = (m.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for m in models)
    assert ours > stock - 0.015


def test_labels_beyond_the_kernels_limit_still_help(monkeypatch):
    X, y = make_classification(
        3000, 8, n_informative=6, n_clusters_per_class=4, flip_y=0.3, random_state=0
    )

    def accuracy():
        model = HeteroEmbeddingClassifier(random_state=0).fit(X[:1000], y[:1000])
        return model.score(X[1000:], y[1000:])

    unlimited = accuracy()
    monkeypatch.setattr("skhet._constants.MAX_KERNEL_ROWS", 200)
    assert accuracy() > unlimited - 0.015
