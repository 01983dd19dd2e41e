"""All that differs between one class a row and tags: the link, losses and decision.

As in a generalised linear model, this is called the family. In every array, the last
axis is that of the classes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit, softmax

from skhet._constants import SMOOTHING
from skhet._records import saved_as


class Family(ABC):
    """How scores become probabilities, losses and predictions."""

    # Whether a row that has one class therefore lacks the others.
    is_exclusive: ClassVar[bool]

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The inverse link."""

    @abstractmethod
    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        """The link."""

    @abstractmethod
    def contrasts(self, scores: np.ndarray) -> np.ndarray:
        """Return the part of the scores on which the probabilities depend."""

    @abstractmethod
    def decide(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return what `predict` gives for rows with these scores."""

    @abstractmethod
    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return each row's cross-entropy."""

    @abstractmethod
    def hinge_rank_loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """Return the weighted loss of Eq. 1, and its gradient by the scores."""

    @abstractmethod
    def smoothed_rank_loss(
        self, scores: np.ndarray, proba: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """The same for Eq. 1 with a soft maximum, which takes uncertain labels."""


@saved_as("one class a row")
@dataclass(frozen=True)
class Multinomial(Family):
    """Each row has one class, so the classes compete."""

    is_exclusive = True

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, axis=-1)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities)

    def contrasts(self, scores: np.ndarray) -> np.ndarray:
        return scores - scores.mean(axis=-1, keepdims=True)

    def decide(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[scores.argmax(axis=-1)]

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        shifted = logits - logits.max(axis=-1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=-1)) - (truth * shifted).sum(axis=-1)

    def hinge_rank_loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """The sum over the other classes j of ``max(0, margin - s[y] + s[j])``."""
        rows = np.arange(len(scores))
        codes = truth.argmax(axis=1)
        violations = scores - (scores[rows, codes] - margin)[:, None]
        violations[rows, codes] = 0
        gradient = (violations > 0) * weights[:, None]
        loss = np.vdot(gradient, violations)
        gradient[rows, codes] = -gradient.sum(axis=1)
        return float(loss), gradient

    def smoothed_rank_loss(
        self, scores: np.ndarray, proba: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """The cross-entropy of ``softmax((s - margin * p) / T)`` to the labels p.

        For a given label y it is ``log(1 + sum(exp((margin - s[y] + s[j]) / T)))`` over
        the other classes j. T is SMOOTHING.
        """
        logits = (scores - margin * proba) / SMOOTHING
        logits -= logits.max(axis=1, keepdims=True)
        # The floor keeps out denormal numbers, which would slow every product down.
        predicted = np.exp(np.maximum(logits, -30))
        totals = predicted.sum(axis=1)
        losses = np.log(totals) - np.einsum("ij,ij->i", proba, logits)
        predicted /= totals[:, None]
        gradient = (predicted - proba) * (weights / SMOOTHING)[:, None]
        return float(weights @ losses), gradient


@saved_as("tags")
@dataclass(frozen=True)
class Bernoulli(Family):
    """Each row has any number of tags, so a tag competes with its own absence."""

    is_exclusive = False

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return logit(probabilities)

    def contrasts(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def decide(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return (scores > 0).astype(int)

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, logits) - truth * logits).sum(axis=-1)

    def hinge_rank_loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """A tag is ranked against a score of zero: above it if the row has the tag."""
        signs = 2 * truth - 1
        violations = margin - signs * scores
        counted = (violations > 0) * weights[:, None]
        return float(np.vdot(counted, violations)), -signs * counted

    def smoothed_rank_loss(
        self, scores: np.ndarray, proba: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """The cross-entropy of ``expit((s - margin * (2 p - 1)) / SMOOTHING)`` to p."""
        logits = (scores - margin * (2 * proba - 1)) / SMOOTHING
        losses = self.log_loss(logits, proba)
        gradient = (expit(logits) - proba) * (weights / SMOOTHING)[:, None]
        return float(weights @ losses), gradient


ONE_CLASS = Multinomial()
TAGS = Bernoulli()
