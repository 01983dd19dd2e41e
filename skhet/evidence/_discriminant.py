"""Evidence from the labelled rows of a narrow table: linear discriminant analysis."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import softmax

from skhet.evidence._base import RefittedEvidence
from skhet.evidence._context import Context, Examples

_WEIGHT = 2.0
# The covariance is shrunk toward a sphere that is worth this many rows. The sphere's
# size is in turn shrunk, by one row's worth, toward this share of the total variance.
_SPHERE_ROWS = 2.0
_VARIANCE_WITHIN_CLASSES = 0.5


class DiscriminantEvidence(RefittedEvidence):
    """Ridge on indicators masks a class that lies between two others. This does not."""

    kind = "labelled rows"
    requirement = "few columns"

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Self]]:
        return {cls.kind: [cls(context, _WEIGHT)] if context.space.is_narrow else []}

    @cached_property
    def _rows(self) -> np.ndarray:
        """The design's columns, bar constant ones, which would thin out the sphere."""
        design = self.context.design
        rows = np.hstack([design.sparse.toarray(), design.dense])
        return rows[:, np.ptp(rows, axis=0) > 0]

    def scores(self, examples: Examples) -> np.ndarray:
        rows = self._rows
        seen, codes = np.unique(examples.codes, return_inverse=True)
        coef, intercept = fit_discriminant(
            examples.mixing @ rows, codes, examples.weights
        )
        # Not the logits, in which one far class would dwarf the gap between near ones.
        proba = np.zeros((len(rows), self.context.n_classes))
        proba[:, seen] = softmax(rows @ coef + intercept, axis=1)
        return proba


def fit_discriminant(
    rows: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits' coefficients and intercepts, for classes of equal size.

    The rows come from a population with a total variance of 1.
    """
    membership = np.eye(codes.max() + 1)[codes] * weights[:, None]
    means = membership.T @ rows / membership.sum(axis=0)[:, None]
    residuals = rows - means[codes]
    scatter = (residuals.T * weights) @ residuals
    n_free = max(weights.sum() - len(means), 0)
    variance = (np.trace(scatter) + _VARIANCE_WITHIN_CLASSES) / (n_free + 1)
    sphere = variance / len(scatter) * np.eye(len(scatter))
    covariance = (scatter + _SPHERE_ROWS * sphere) / (n_free + _SPHERE_ROWS)
    coef = linalg.solve(covariance, means.T, assume_a="pos")
    return coef, -(means * coef.T).sum(axis=1) / 2
