import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

from skhet import HeteroEmbeddingClassifier
from skhet.network import _class_columns


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("has_tags", [False, True])
def test_training_by_class_gives_the_same_network(n_classes, has_tags, monkeypatch):
    X, y = make_blobs(150, 5, centers=n_classes, cluster_std=5, random_state=0)
    if has_tags:
        y = (
            np.eye(n_classes, dtype=int)[y]
            | (X[:, : n_classes % 5] > 0).all(1)[:, None]
        )
    classifier = HeteroEmbeddingClassifier(max_iter=3, tol=None, random_state=0)
    is_rotation = _class_columns._is_rotation
    answers = []

    def refuse(vectors, rows):
        answers.append(is_rotation(vectors, rows))
        return False

    by_class = classifier.fit(X, y).predict_proba(X)
    curve = classifier.loss_curve_
    monkeypatch.setattr(_class_columns, "_is_rotation", refuse)
    assert_allclose(classifier.fit(X, y).predict_proba(X), by_class, atol=1e-3)
    assert_allclose(classifier.loss_curve_, curve, rtol=1e-3)
    assert answers == [True]
