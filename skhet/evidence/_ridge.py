"""Kernel ridge regression on class indicators, with closed-form held-out scores."""

from abc import abstractmethod

import numpy as np
from scipy import linalg

from skhet.evidence._base import Evidence
from skhet.evidence._context import Context, Examples
from skhet.evidence._held_out import held_out_ridge
from skhet.evidence._weighting import standardised


class RidgeEvidence(Evidence):
    """Subclasses supply the kernel. `noise` is the penalty at a weight of 1."""

    def __init__(self, context: Context, default_weight: float, noise: float) -> None:
        self.context, self.default_weight = context, default_weight
        self.noise = noise * context.space.penalty_factor

    @abstractmethod
    def kernel(self, examples: Examples) -> np.ndarray:
        """Return the kernel among the examples."""

    @abstractmethod
    def predict_pool(self, examples: Examples, dual_coef: np.ndarray) -> np.ndarray:
        """Return the kernel from the pool to the examples, times `dual_coef`."""

    def held_out_scores(self, examples: Examples, folds: np.ndarray) -> np.ndarray:
        covariance, targets = self._problem(examples)
        return standardised(held_out_ridge(covariance, targets, folds))

    def pool_scores(self, examples: Examples) -> np.ndarray:
        covariance, targets = self._problem(examples)
        dual_coef = linalg.cho_solve(linalg.cho_factor(covariance), targets)
        scores = self.predict_pool(examples, dual_coef.astype(np.float32))
        return standardised(scores + dual_coef.sum(axis=0))

    def tag_scores(self, examples: Examples, targets: np.ndarray) -> np.ndarray:
        # No bias: held out, it would fall whenever a row has the tag.
        inverse = linalg.inv(self._covariance(examples, examples.weights))
        dual_coef = inverse @ targets
        held_out = targets - dual_coef / inverse.diagonal()[:, None]
        pool = self.predict_pool(examples, dual_coef.astype(np.float32))
        return np.vstack([held_out[: len(self.context.labelled)], pool])

    def _covariance(self, examples: Examples, weights: np.ndarray) -> np.ndarray:
        covariance = self.kernel(examples).astype(float)
        covariance.flat[:: len(weights) + 1] += np.maximum(self.noise / weights, 1e-3)
        return covariance

    def _problem(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        weights = balanced(examples.codes, examples.weights)
        # The constant is a bias. A dominant class sits at the centre, and needs one.
        covariance = self._covariance(examples, weights) + 1
        return covariance, centred_indicators(examples.codes, self.context.n_classes)


def centred_indicators(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Centre them among the classes that have an example; the others are all zero."""
    indicators = codes[:, None] == np.arange(n_classes)
    is_seen = indicators.any(axis=0)
    return indicators - is_seen / is_seen.sum()


def balanced(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rescale the weights so that every class has the same total."""
    totals = np.bincount(codes, weights)
    return weights * totals[totals > 0].mean() / totals[codes]
