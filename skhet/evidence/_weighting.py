"""How far to trust each kind of evidence, and how sure to be of the result."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax, softmax

# A weight's standard deviation before any label is seen, relative to its default.
_PRIOR_SPREAD = 0.5
# 1 would be maximum likelihood, in which a small class can vanish by a few errors.
_CLASS_SIZE_DAMPING = 0.3


def penalised_log_loss(
    factors: np.ndarray, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior of the factors, and its gradient.

    `scores` has shape (n_kinds, n_rows, n_classes). The prior is centred on 1.
    """
    rows = np.arange(len(codes))
    log_proba = log_softmax(np.tensordot(factors, scores, axes=1), axis=1)
    residual = np.exp(log_proba)
    residual[rows, codes] -= 1
    deviation = (factors - 1) / _PRIOR_SPREAD
    loss = deviation @ deviation / 2 - weights @ log_proba[rows, codes]
    gradient = np.tensordot(scores, residual * weights[:, None], axes=2)
    return loss, gradient + deviation / _PRIOR_SPREAD


def fit_weights(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, defaults: np.ndarray
) -> np.ndarray:
    """Return non-negative weights that explain the labels, shrunk toward `defaults`.

    A default of zero stays zero: a few lucky labels cannot redeem a source that
    failed on its own.
    """
    result = minimize(
        penalised_log_loss,
        np.ones(len(defaults)),
        args=(scores * defaults[:, None, None], codes, weights),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(defaults),
    )
    return result.x * defaults


def with_class_sizes(logits: np.ndarray) -> np.ndarray:
    """Shift the pool's logits toward the class sizes that they themselves imply."""
    shifted = logits
    for _ in range(5):
        sizes = softmax(shifted, axis=1).mean(axis=0)
        shifted = logits + _CLASS_SIZE_DAMPING * np.log(sizes + 1e-3)
    return shifted


def spread(scores: np.ndarray) -> float:
    """Return the root mean square of scores, each row centred; 1 if that is 0."""
    variance = scores.var(axis=1).mean() if scores.size else 0.0
    return float(np.sqrt(variance)) if variance > 1e-14 else 1.0


def confidence(logits: np.ndarray) -> float:
    """Return the mean probability of the likeliest class."""
    return float(softmax(logits, axis=1).max(axis=1).mean())


def matching_inverse_temperature(scores: np.ndarray, wanted_confidence: float) -> float:
    """Return the factor on `scores` at which their softmax is this confident."""
    unit = 1 / spread(scores)

    def excess(factor: float) -> float:
        return confidence(scores * (factor * unit)) - wanted_confidence

    low, high = 1e-3, 50.0
    if excess(low) >= 0 or excess(high) <= 0:
        return unit * (low if excess(low) >= 0 else high)
    return unit * brentq(excess, low, high, rtol=1e-4)
