"""A labelling effort whose answers are known."""

import numpy as np

from benchmarks.common.protocol import named_classifier
from skhet import ProactiveLearner


def start(data, model, quick, strategy="coverage", draw=0):
    """A learner that holds the training texts, and knows only the class names."""
    classifier = named_classifier(data.y, model, quick)
    return ProactiveLearner(classifier, strategy, random_state=draw).fit(data.X)


def answer(learner, y, n_labels):
    """Run one round, which brings the answers up to `n_labels`."""
    indices, _ = learner.query(n_instances=n_labels - len(learner.queried_indices_))
    return learner.label(indices, y[indices])


def accuracy(learner, X, y):
    return 100 * np.mean(learner.predict(X) == y)
