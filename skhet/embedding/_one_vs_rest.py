"""A linear model of each class against the rest, with a squared hinge on soft labels.

With hard labels this is LinearSVC. That takes no soft labels and no offsets, and
solves one class after another, where this shares each pass over the rows.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from skhet.preparation._design import Design

# Further steps change few predictions, and small problems can afford more.
_MIN_STEPS, _MAX_STEPS = 8, 30
_AFFORDABLE_CELLS = 7_000_000
_TOLERANCE = 2e-3
# Rows inside the margin give the loss its curvature: about this share of a class's own.
_ACTIVE_SHARE = 0.4
_MAX_GRAM_COLUMNS = 2000


def squared_hinge(
    scores: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's first and second derivative of the loss.

    The loss is ``(positive * max(0, 1 - s)**2 + negative * max(0, 1 + s)**2) / 2``.
    """
    up, down = positive * (scores < 1), negative * (scores > -1)
    curvature = up + down
    return curvature * scores + (down - up), curvature


def fit_one_vs_rest(
    design: Design,
    proba: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    offsets: np.ndarray | float = 0.0,
    *,
    fit_intercept: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the loss plus ``penalty * |coef|**2 / 2`` by conjugate gradients.

    The scores are ``design @ coef + intercept + offsets``. Each class has its own
    direction and step. Return `coef` and `intercept`.
    """
    weights = weights.astype(np.float32)[:, None]
    positive = weights * proba.astype(np.float32)
    negative = weights - positive
    coef = np.zeros((design.shape[1] + 1, proba.shape[1]), dtype=np.float32)
    coef[-1] = fit_intercept * (2 * positive.sum(axis=0) / weights.sum() - 1)
    scores = (np.zeros_like(positive) + offsets + coef[-1]).astype(np.float32)
    active = weights * (_ACTIVE_SHARE / proba.shape[1])
    precondition = _preconditioner(design, active, penalty, fit_intercept)
    direction, last_descent = np.zeros_like(coef), np.zeros_like(coef)
    last_slope = np.zeros_like(coef[0])
    for _ in range(np.clip(_AFFORDABLE_CELLS // scores.size, _MIN_STEPS, _MAX_STEPS)):
        residual, curvature = squared_hinge(scores, positive, negative)
        gradient = np.vstack(
            [design.transposed_product(residual), residual.sum(axis=0)]
        )
        gradient[:-1] += penalty * coef[:-1]
        descent = precondition(gradient)
        slope = _dots(gradient, descent)
        # Polak and Ribière's rule, which restarts itself after a poor step.
        kept = _ratio(slope - _dots(gradient, last_descent), last_slope).clip(0)
        direction = kept * direction - descent
        last_descent, last_slope = descent, slope

        change = design @ direction[:-1] + direction[-1]
        stiffness = penalty * _dots(direction[:-1], direction[:-1])
        squared_change = change * change
        first = _dots(gradient, direction)
        step = -_ratio(first, _dots(curvature, squared_change) + stiffness)
        # Rows enter the margin on the way, so a second Newton step corrects the first.
        moved, curvature = squared_hinge(scores + step * change, positive, negative)
        second = first + _dots(moved - residual, change) + step * stiffness
        step -= _ratio(second, _dots(curvature, squared_change) + stiffness)
        coef += step * direction
        scores += step * change
        if -(step @ first) <= _TOLERANCE * penalty * np.vdot(coef[:-1], coef[:-1]):
            break
    return coef[:-1], coef[-1]


def _preconditioner(
    design: Design, weights: np.ndarray, penalty: float, fit_intercept: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Return an approximate inverse Hessian: exact among the dense columns, if few."""
    n_sparse, dense = design.sparse.shape[1], design.dense * np.sqrt(weights)
    squares = np.r_[design.sparse.power(2).T @ weights[:, 0], _dots(dense, dense)]
    # Without a floor, an unpenalised and constant column would divide by zero.
    ridge = penalty + 1e-5 * float(squares.sum()) + 1e-12
    diagonal = np.r_[1 / (squares + ridge), fit_intercept / weights.sum()]
    diagonal = diagonal.astype(np.float32)[:, None]
    if not 0 < dense.shape[1] <= _MAX_GRAM_COLUMNS:
        return lambda gradient: diagonal * gradient
    gram = (dense.T @ dense).astype(float) + ridge * np.eye(dense.shape[1])
    inverse = linalg.inv(gram).astype(np.float32)

    def precondition(gradient: np.ndarray) -> np.ndarray:
        descent = diagonal * gradient
        descent[n_sparse:-1] = inverse @ gradient[n_sparse:-1]
        return descent

    return precondition


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-30)
