"""What a domain gives the network: rows, labels, and a linear model of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from skhet.data._rows import Matrix
from skhet.target._family import Family

# The ridge penalty of an anchor at least squares, for rows of total variance 1.
_LEAST_SQUARES_PENALTY = 0.5


class Anchor(NamedTuple):
    """The linear class scores that training starts from and is pulled toward."""

    coef: np.ndarray  # (n_inputs, n_classes)
    intercept: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """One domain's training rows. Without an anchor, its projection starts at zero."""

    inputs: Matrix  # (n_rows, n_inputs)
    proba: np.ndarray  # (n_rows, n_classes); 0 or 1 for a given label
    weights: np.ndarray  # (n_rows,)
    label_vectors: np.ndarray  # (n_classes, n_dimensions)
    family: Family
    scales: np.ndarray  # how much each input counts
    anchor: Anchor | None = None
    is_only_lsa: bool = False  # whether all the inputs come from sparse columns
    pull: float = 1.0  # a factor on the smoothed loss's penalty for leaving the anchor

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        return replace(
            self,
            inputs=self.inputs[rows],
            proba=self.proba[rows],
            weights=self.weights[rows],
        )

    @property
    def contrasts(self) -> np.ndarray:
        """The part of the label vectors on which the loss depends."""
        return self.family.contrasts(self.label_vectors.T).T

    def anchored_at_least_squares(self, margin: float, fit_intercept: bool) -> Self:
        """Return the rows, with ridge regression on their labels as the anchor."""
        n_classes = self.proba.shape[1]
        # The more classes share the probability, the smaller the gaps between them.
        gap = margin * np.clip(n_classes / 2, 2, 20)
        undecided = self.family.probabilities(np.zeros(n_classes))
        penalty = _LEAST_SQUARES_PENALTY * total_variance(self.inputs)
        ridge = Ridge(penalty, fit_intercept=fit_intercept)
        ridge.fit(self.inputs.astype(float), gap * (self.proba - undecided))
        coef = ridge.coef_.reshape(n_classes, -1).T
        intercept = np.zeros(n_classes) + ridge.intercept_
        return replace(self, anchor=Anchor(coef, intercept))


def total_variance(inputs: Matrix) -> float:
    """Return the mean squared distance of the rows from their mean; 1 if that is 0.

    Sparse rows are not centred, so theirs is the distance from the origin.
    """
    if sparse.issparse(inputs):
        return float(inputs.power(2).sum()) / inputs.shape[0] or 1.0
    variance = float(inputs.var(axis=0, dtype=float).sum())
    rounding = 1e-12 * float(np.sum(inputs[0].astype(float) ** 2))
    if variance <= rounding:
        return 1.0
    return variance


def append_columns(inputs: Matrix, columns: np.ndarray) -> Matrix:
    """Return ``[inputs, columns]``, which is sparse if `inputs` is."""
    if sparse.issparse(inputs):
        return sparse.hstack([inputs, columns], format="csr")
    return np.hstack([inputs, columns])
