"""All that differs between one class a row and tags: the link, losses and decision.

As in a generalised linear model, this is called the family. In every array, the last
axis is that of the classes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit, softmax

from skhet._constants import PSEUDO_COUNT, SMOOTHING, TAG_LEAN, TAGS_PER_ROW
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
    def leads(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each decision is from changing, with a column a decision."""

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

    @abstractmethod
    def threshold(self, logits: np.ndarray) -> float:
        """Return the logit above which to predict a class, given those of many rows."""

    @abstractmethod
    def prior_logits(self, counts: np.ndarray, n_labels: int) -> np.ndarray:
        """Return the logits of the class sizes, from each class's count of labels."""

    @abstractmethod
    def score_units(self, scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return each column's divisor that gives `scores - centre` a spread of 1."""

    @abstractmethod
    def column_deviations(self, scores: np.ndarray) -> np.ndarray:
        """Return how far the scores that decide each class vary from row to row."""

    @abstractmethod
    def split_problems(self, indicators: np.ndarray) -> np.ndarray:
        """Restate labels as independent problems, in each of which a row has one class.

        The result has shape (n_problems, n_rows, n_outcomes). There is one problem of
        all the classes, or for each tag a problem of two: a row lacks it or has it.
        """

    @abstractmethod
    def join_problems(self, log_odds: np.ndarray) -> np.ndarray:
        """Return the logits of the classes, from those of each problem's outcomes."""

    @abstractmethod
    def guess_indicators(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """Return whether each guesser gives each row each class.

        `codes` has shape (n_problems, n_rows, n_guessers), and holds outcomes. The
        result has shape (n_guessers, n_rows, n_classes).
        """

    @abstractmethod
    def outcome_pseudo_counts(self, n_classes: int) -> np.ndarray:
        """Return a weak Dirichlet prior on the shares of a problem's outcomes."""

    def root_mean_square(self, scores: np.ndarray) -> float:
        """Return the size of the scores' contrasts, or 0 if they are mere rounding."""
        if not scores.size:
            return 0.0
        size = float(np.sqrt(np.mean(self.contrasts(scores) ** 2)))
        return size if size > 1e-6 else 0.0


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

    def leads(self, scores: np.ndarray) -> np.ndarray:
        return np.diff(np.sort(scores, axis=-1)[..., -2:])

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

    def threshold(self, logits: np.ndarray) -> float:
        """The best class is predicted whatever its logit, so nothing needs to move."""
        return 0.0

    def prior_logits(self, counts: np.ndarray, n_labels: int) -> np.ndarray:
        """A class with no label is taken to be as common as the rarest labelled one.

        It may have been added by name, and must not fade as the others gain labels.
        Neither of two classes was added, so there the lack of labels shows that a class
        is rare.
        """
        if len(counts) > 2:
            rarest = min(counts[counts > 0], default=0)
            counts = np.maximum(counts, rarest)
        return self.contrasts(np.log(counts + PSEUDO_COUNT))

    def score_units(self, scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The columns are compared with one another, so they share one unit."""
        unit = np.sqrt((scores - centre).var(axis=1).mean())
        return np.full(len(centre), unit)

    def column_deviations(self, scores: np.ndarray) -> np.ndarray:
        """Any column that varies changes the probability of every class."""
        return np.full(scores.shape[1], scores.std(axis=0).max())

    def split_problems(self, indicators: np.ndarray) -> np.ndarray:
        return indicators[None]

    def join_problems(self, log_odds: np.ndarray) -> np.ndarray:
        return log_odds[0]

    def guess_indicators(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        return np.equal(codes.T, np.arange(n_classes))

    def outcome_pseudo_counts(self, n_classes: int) -> np.ndarray:
        return np.ones(n_classes)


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

    def leads(self, scores: np.ndarray) -> np.ndarray:
        return abs(scores)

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

    def threshold(self, logits: np.ndarray) -> float:
        """The probability is half the F1 score that the rows expect at that threshold.

        That maximises F1 (Lipton et al., 2014). Where little is known it would give
        every row every tag, so no more are given than the rows are expected to have.
        """
        proba = expit(logits)
        least = np.quantile(proba, 1 - proba.mean()).clip(expit(-TAG_LEAN), 0.5)
        threshold = least
        for _ in range(3):
            is_chosen = proba > threshold
            half_f1 = proba[is_chosen].sum() / (proba.sum() + is_chosen.sum() + 1e-9)
            threshold = max(half_f1, least)
        return float(logit(threshold))

    def prior_logits(self, counts: np.ndarray, n_labels: int) -> np.ndarray:
        """Before any label is seen, a row is expected to have TAGS_PER_ROW tags."""
        odds = TAGS_PER_ROW / (len(counts) + 2 * TAGS_PER_ROW)
        return np.log((counts + 0.5) / (n_labels - counts + 0.5 / odds))

    def score_units(self, scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Each tag has a unit of its own."""
        return np.sqrt(np.mean((scores - centre) ** 2, axis=0))

    def column_deviations(self, scores: np.ndarray) -> np.ndarray:
        return scores.std(axis=0)

    def split_problems(self, indicators: np.ndarray) -> np.ndarray:
        return np.stack([1 - indicators.T, indicators.T], axis=2)

    def join_problems(self, log_odds: np.ndarray) -> np.ndarray:
        return (log_odds[..., 1] - log_odds[..., 0]).T

    def guess_indicators(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        return codes.T == 1

    def outcome_pseudo_counts(self, n_classes: int) -> np.ndarray:
        """A row lacks most of the tags."""
        return np.array([1, 1 / n_classes])


ONE_CLASS = Multinomial()
TAGS = Bernoulli()
