"""The family of one class a row."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skhet._constants import PROTOTYPE_SHARE, PSEUDO_COUNT, SMOOTHING
from skhet._records import saved_as
from skhet.target._base_family import UNCERTAINTY_FLOOR, Family
from skhet.target._folds import deal_folds, rank_within_class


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

    def decision_values(self, scores: np.ndarray) -> np.ndarray:
        """As in scikit-learn, two classes have one value: the second one's lead."""
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores

    def choose(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        return proba.argmax(axis=1)[:, None] == np.arange(proba.shape[1])

    def confidence(self, proba: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return proba[chosen]

    def centred_probabilities(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        return proba

    def uncertainty(self, proba: np.ndarray) -> np.ndarray:
        """One minus the margin between the row's two likeliest classes."""
        proba = np.partition(proba, -2, axis=1)
        return UNCERTAINTY_FLOOR + 1 - (proba[:, -1] - proba[:, -2])

    def hardest_problem(self, proba: np.ndarray) -> np.ndarray:
        return proba

    def suspicion(self, proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The given label's probability finds more errors than the margin does."""
        return -proba[truth]

    def normalised_shares(self, shares: np.ndarray) -> np.ndarray:
        return shares / shares.sum()

    def filled_shares(self, stated: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The open classes divide what the others leave, in their usual proportions."""
        is_open = np.isnan(stated)
        rest = 1 - np.nansum(stated)
        shares = stated.copy()
        shares[is_open] = rest * self.normalised_shares(usual[is_open])
        return shares

    def labels_as_y(
        self, labels: Sequence[Hashable], classes: np.ndarray
    ) -> np.ndarray:
        return np.array(labels)

    def y_as_indicators(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return y[:, None] == classes

    def indicators_as_labels(
        self, indicators: np.ndarray, classes: np.ndarray
    ) -> list[Hashable]:
        return classes[indicators.argmax(axis=1)].tolist()

    def learnable_columns(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        if not len(y):
            return np.empty(0, dtype=int)
        return np.unique(classes.searchsorted(y))

    def factor_weights(
        self, weights: np.ndarray, indicators: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A class's factor is the mean weight of its rows."""
        counts = indicators.sum(axis=0, dtype=float)
        totals = weights @ indicators
        of_classes = np.ones(len(counts))
        np.divide(totals, counts, out=of_classes, where=totals > 0)
        return of_classes, weights / of_classes[indicators.argmax(axis=1)]

    def prototype_rows(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The surest of the rows that are predicted for each class.

        Their number follows the predictions, so a small class is not padded with rows
        of the others.
        """
        leads = self.leads(scores).ravel()
        order = np.argsort(-leads, kind="stable")
        order = order[leads[order] > 1e-3]
        codes = scores.argmax(axis=1)[order]
        quotas = np.ceil(PROTOTYPE_SHARE * np.bincount(codes, minlength=1))
        is_chosen = rank_within_class(codes) < quotas[codes]
        return order[is_chosen], codes[is_chosen]

    def evidence_folds(self, codes: np.ndarray, n_folds: int) -> np.ndarray:
        return deal_folds(codes, n_folds, restart=True)

    def strata(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """Classes that no row has are left out."""
        counts = indicators.astype(int)
        return counts[:, counts.sum(axis=0) > 0]

    def strata_to_teach(self, n_strata: int) -> np.ndarray:
        return np.ones(n_strata, dtype=bool)

    def stratified_folds(
        self, strata: sparse.csr_array, turns: np.ndarray, n_folds: int
    ) -> np.ndarray:
        return deal_folds(turns[strata.indices], n_folds)

    def first_examples(
        self, indicators: sparse.csr_array, n_per_class: int
    ) -> np.ndarray:
        _, codes = indicators.nonzero()
        return rank_within_class(codes) < n_per_class
