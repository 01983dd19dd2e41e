"""The family of tags."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from skhet._constants import PROTOTYPE_SHARE, SMOOTHING, TAG_LEAN, TAGS_PER_ROW
from skhet._records import saved_as
from skhet.target._base_family import UNCERTAINTY_FLOOR, Family
from skhet.target._folds import deal_by_rarest_class

# Nearly every row has some doubtful tag, so their plain sums would differ too little.
_UNCERTAINTY_POWER = 4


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

    def decision_values(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def choose(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        return proba > threshold

    def confidence(self, proba: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.where(chosen, proba, 1 - proba).prod(axis=1)

    def centred_probabilities(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        """A tag's odds are divided by those of the threshold."""
        return expit(logit(proba) - logit(threshold))

    def uncertainty(self, proba: np.ndarray) -> np.ndarray:
        """A power of the summed variance of the row's tags."""
        variances = proba * (1 - proba)
        return (UNCERTAINTY_FLOOR + variances.sum(axis=1)) ** _UNCERTAINTY_POWER

    def hardest_problem(self, proba: np.ndarray) -> np.ndarray:
        """The outcomes are to lack and to have the row's least certain tag."""
        tags = abs(proba - 0.5).argmin(axis=1)
        has = proba[np.arange(len(proba)), tags]
        return np.column_stack([1 - has, has])

    def suspicion(self, proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return abs(proba - truth).max(axis=1)

    def normalised_shares(self, shares: np.ndarray) -> np.ndarray:
        """The shares of tags need not sum to 1."""
        return shares

    def filled_shares(self, stated: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(stated), usual, stated)

    def labels_as_y(
        self, labels: Sequence[Hashable], classes: np.ndarray
    ) -> np.ndarray:
        """A label that is no tuple counts as a single tag."""
        names = classes.tolist()
        tag_sets = (set(row) if isinstance(row, tuple) else {row} for row in labels)
        rows = [[name in tags for name in names] for tags in tag_sets]
        return np.array(rows, dtype=int).reshape(len(rows), len(names))

    def y_as_indicators(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return y > 0

    def indicators_as_labels(
        self, indicators: np.ndarray, classes: np.ndarray
    ) -> list[Hashable]:
        return [tuple(sorted(classes[row].tolist())) for row in indicators]

    def learnable_columns(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Most classifiers refuse a constant column."""
        return np.flatnonzero(y.any(axis=0) & ~y.all(axis=0))

    def factor_weights(
        self, weights: np.ndarray, indicators: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row's weight belongs to none of its tags in particular."""
        return np.ones(indicators.shape[1]), weights

    def prototype_rows(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equally many of the best rows of each tag whose scores vary."""
        share = PROTOTYPE_SHARE * TAGS_PER_ROW / (scores.shape[1] + TAGS_PER_ROW)
        tags = np.flatnonzero(np.ptp(scores, axis=0) > 0)
        order = np.argsort(-scores[:, tags], axis=0, kind="stable")
        best = order[: int(np.ceil(share * len(scores)))]
        return best.ravel(), np.tile(tags, len(best))

    def evidence_folds(self, codes: np.ndarray, n_folds: int) -> np.ndarray:
        return np.arange(len(codes)) % n_folds

    def strata(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """A last column stands for having no tag."""
        counts = indicators.astype(int)
        has_no_tag = sparse.csr_array(counts.sum(axis=1)[:, None] == 0)
        return sparse.csr_array(sparse.hstack([counts, has_no_tag]))

    def strata_to_teach(self, n_strata: int) -> np.ndarray:
        """Having no tag needs no example of its own."""
        return np.arange(n_strata) < n_strata - 1

    def stratified_folds(
        self, strata: sparse.csr_array, turns: np.ndarray, n_folds: int
    ) -> np.ndarray:
        sizes = np.ones(strata.shape[0], dtype=int)
        return deal_by_rarest_class(strata[:, turns], sizes, n_folds)

    def first_examples(
        self, indicators: sparse.csr_array, n_per_class: int
    ) -> np.ndarray:
        """The rows that are kept for rare tags count toward the others."""
        strata = self.strata(indicators).toarray() > 0
        is_kept = np.zeros(len(strata), dtype=bool)
        for has_tag in strata.T[np.argsort(strata.sum(axis=0), kind="stable")]:
            n_lacking = max(0, n_per_class - np.sum(has_tag & is_kept))
            is_kept[np.flatnonzero(has_tag & ~is_kept)[:n_lacking]] = True
        return is_kept
