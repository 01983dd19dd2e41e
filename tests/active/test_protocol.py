"""What the learner relies on in `Pool`."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier
from skhet.embedding._protocol import Pool, source_projection


def test_prepared_rows_stand_for_the_real_ones(texts, blobs, few):
    source = Domain(texts[::2], blobs[1][::2])
    classifier = HeteroEmbeddingClassifier(source=source, random_state=0)
    pool = Pool.prepare(classifier, texts)
    fitted = clone(classifier).fit(pool, few)
    rows = [texts[5], texts[2]]
    expected = clone(classifier).fit(texts, few)
    for view in pool[[5, 2]], pool.read(rows), pool.with_rows(rows)[90:]:
        for method in ("predict_proba", "decision_function", "transform"):
            real = getattr(expected, method)(rows)
            assert_allclose(getattr(fitted, method)(view), real, atol=1e-5)
    assert_allclose(
        source_projection(fitted, 0, [4, 1], pool),
        source_projection(fitted, 0, [4, 1]),
        atol=1e-5,
    )


def test_later_rows_are_outside_the_graph(blobs):
    X, classifier = blobs[0], HeteroEmbeddingClassifier()
    extended = Pool.prepare(classifier, X[:60]).with_rows(X[60:])
    for previous in None, extended:
        pool = Pool.prepare(classifier, X, previous, n_fitted=60)
        assert_array_equal(pool.in_graph, np.arange(90) < 60)
        assert_allclose(pool[60:].diffused(), pool.read(X[60:]).diffused(), atol=1e-6)
    assert Pool.prepare(classifier, X, extended).in_graph.all()
    assert_allclose(np.linalg.norm(pool.diffused(), axis=1), 1, atol=1e-5)


def test_a_phrase_is_read_like_a_text(texts, blobs):
    pool = Pool.prepare(HeteroEmbeddingClassifier(), texts)
    assert_allclose(pool.read_phrase(texts[3])[1], pool[[3]].words_and_dense()[1], 1e-4)
    assert pool.read_phrase("") is None
    assert Pool.prepare(HeteroEmbeddingClassifier(), blobs[0]).read_phrase("a") is None


def test_identifiers_are_ignored(mixed_table):
    table = mixed_table[["height", "colour"]].reset_index()
    kinds = Featurizer().fit(table).column_kinds_
    assert list(kinds.values()) == ["ignored", "number", "category"]
