"""The learner's protocol: cached work is reused, and never changes a result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.embedding._protocol import prepare
from skhet.preparation._cache import PreparationCache


@pytest.fixture
def vectorized(monkeypatch):
    """The number of rows in each fit of a vectorizer."""
    sizes, original = [], TfidfVectorizer.fit_transform

    def counted(self, X, y=None):
        sizes.append(len(X))
        return original(self, X, y)

    monkeypatch.setattr(TfidfVectorizer, "fit_transform", counted)
    return sizes


def test_clones_reuse_the_work_on_these_very_rows(text_classifier, corpus, vectorized):
    text_classifier.set_params(vectorizer__preprocessor=lambda text: text.lower())
    cache = PreparationCache(corpus.X)
    with cache.active():
        for margin in (0.1, 0.2):
            clone(text_classifier).set_params(margin=margin).fit(corpus.X, corpus.few)
        assert len(vectorized) == 2
        text_classifier.fit(list(corpus.X), corpus.few)
        assert len(vectorized) == 4
    text_classifier.fit(corpus.X, corpus.few)
    assert len(vectorized) == 6


def test_changed_parameters_are_honoured(text_classifier, corpus):
    def proba():
        return text_classifier.fit(corpus.X, corpus.few).predict_proba(corpus.X_test)

    cache = PreparationCache(corpus.X)
    for change in [
        {},
        {"vectorizer__min_df": 2},
        {"lsa_components": 9},
        {"n_neighbors": 3},
        {"source": Domain(corpus.source.X[:90], corpus.source.y[:90])},
        {"label_embeddings": {k: v[:9] for k, v in corpus.vectors.items()}},
        {"evidence": "neighbors"},
    ]:
        text_classifier.set_params(**change)
        with cache.active():
            cached = proba()
        assert_array_equal(cached, proba())


def test_appending_rows_keeps_what_it_can(text_classifier, corpus, vectorized):
    first = PreparationCache(corpus.X[:100])
    prepare(text_classifier, first)
    prepare(text_classifier, first.extended(corpus.X, corpus.X[100:], n_fitted=100))
    assert vectorized == [100, 150]
    refitted = prepare(text_classifier, first.extended(corpus.X, corpus.X[100:]))
    assert vectorized == [100, 150, 150]
    assert len(refitted.sample) == 150


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_an_extended_cache_equals_one_from_scratch(blobs, container):
    model = HeteroEmbeddingClassifier(random_state=0)
    X, new = container(blobs.X), container(blobs.X[60:])
    first = PreparationCache(container(blobs.X[:60]))
    prepare(model, first)
    results = []
    for cache in first.extended(X, new, n_fitted=60), PreparationCache(X, n_fitted=60):
        with cache.active():
            results.append(model.fit(X, blobs.few).predict_proba(X))
        data = prepare(model, cache)
        assert len(data.sample) == 60
        held, outside = data.take(np.arange(60, 90)), data.read(new)
        assert_allclose(data.diffused(held), data.diffused(outside))
    assert_array_equal(*results)
    assert model.score(X, blobs.y) > 0.8
