"""-1 is a class wherever `classes` lists it."""

import numpy as np
import pytest

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import query_curve, transfer_gain
from skhet.plotting import ProjectionDisplay


@pytest.fixture
def classifier():
    return HeteroEmbeddingClassifier(classes=[-1, 0, 1], tol=0.3, random_state=0)


def test_transfer_gain(classifier, blobs):
    rows = np.arange(90)
    cv = [(rows[::2], rows[1::2]), (rows[1::2], rows[::2])]
    for folds in (2, cv):
        results = transfer_gain(classifier, blobs.X, blobs.codes - 1, cv=folds)
        assert results["mean_score"][0] > 0.9


def test_query_curve(classifier, blobs):
    learner = ProactiveLearner(classifier, budget=9, batch_size=9, random_state=0)
    curve = query_curve(learner, blobs.X, blobs.codes - 1, cv=2)
    assert curve["mean_test_score"][-1] > 0.8


def test_projection(classifier, blobs):
    pytest.importorskip("matplotlib")
    y = blobs.codes - 1
    display = ProjectionDisplay.from_estimator(
        classifier.fit(blobs.X, y), blobs.X, y, max_samples=20
    )
    assert display.labelled.all() and set(display.target_codes) == {0, 1, 2}
