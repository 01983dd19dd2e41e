"""Any classifier's output as one score for each label, on a scale without bounds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from skhet.data._rows import Rows

# Probabilities are floored, so that one of exactly zero has finite log-odds.
_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class ClassScorer:
    """Gives a fitted classifier's log-odds, or else the margins of its decisions."""

    estimator: BaseEstimator
    labels: np.ndarray
    are_independent: bool  # whether it predicts a matrix, with a column for each label

    @classmethod
    def of(cls, estimator: BaseEstimator, predicted: np.ndarray) -> Self:
        """Find the estimator's labels, given some of its predictions."""
        if not hasattr(estimator, "classes_"):
            name = type(estimator).__name__
            raise TypeError(f"explain takes a classifier; got {name}.")
        are_independent = predicted.ndim == 2
        # Some of scikit-learn's multilabel classifiers list [0, 1] for each tag.
        if are_independent and np.ndim(estimator.classes_[0]):
            return cls(estimator, np.arange(predicted.shape[1]), are_independent)
        return cls(estimator, np.asarray(estimator.classes_), are_independent)

    def indicators(self, predicted: np.ndarray) -> np.ndarray:
        """Return predictions as a mask of shape (n_rows, n_labels)."""
        if self.are_independent:
            return predicted.astype(bool)
        return predicted[:, None] == self.labels

    def scores(self, rows: Rows) -> np.ndarray:
        """Return an array of shape (n_rows, n_labels)."""
        if hasattr(self.estimator, "predict_proba"):
            probabilities = self.estimator.predict_proba(rows)
            if self.are_independent and isinstance(probabilities, list):
                probabilities = np.column_stack([tag[:, -1] for tag in probabilities])
            return class_log_odds(np.asarray(probabilities), self.are_independent)
        decisions = np.asarray(self.estimator.decision_function(rows))
        if decisions.ndim == 2 and decisions.shape[1] != len(self.labels):
            raise ValueError(
                "explain needs one score for each class. Give the estimator "
                "decision_function_shape='ovr'."
            )
        return class_margins(decisions, self.are_independent)


def class_log_odds(probabilities: np.ndarray, are_independent: bool) -> np.ndarray:
    """Return log(p / (1 - p)) of each class or tag."""
    probabilities = probabilities.astype(float)
    rest = 1 - probabilities
    if not are_independent:
        # 1 - p has no digit left when p is nearly 1, but the other classes' sum has.
        best = np.arange(len(rest)), probabilities.argmax(axis=1)
        others = probabilities.copy()
        others[best] = 0
        rest[best] = others.sum(axis=1)
    floored = np.maximum([probabilities, rest], _SMALLEST_PROBABILITY)
    return np.log(floored[0] / floored[1])


def class_margins(decisions: np.ndarray, are_independent: bool) -> np.ndarray:
    """Return each class's lead over the best other one, or each tag's own score."""
    if decisions.ndim == 1:
        return np.column_stack([-decisions, decisions])
    if are_independent:
        return decisions
    ordered = np.sort(decisions, axis=1)
    first = ordered[:, [-1]]
    second = ordered[:, [-2]]
    return decisions - np.where(decisions == first, second, first)
