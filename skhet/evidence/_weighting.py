"""How far to trust each kind of evidence, and how sure to be of the result."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax, softmax

# Standard deviations before any label is seen: of a weight, relative to its default,
_WEIGHT_SPREAD = 0.5
# of the logarithm of a factor on all the weights,
_TEMPERATURE_SPREAD = 0.5
# and of a class's bias.
_BIAS_SPREAD = 0.3
# The log odds of one choice of default weights against the next.
_NEXT_CHOICE_COST = 2.0
# 1 would be maximum likelihood, in which a small class can vanish by a few errors.
_CLASS_SIZE_DAMPING = 0.3


def penalised_log_loss(
    parameters: np.ndarray,
    scores: np.ndarray,
    biases: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior of the parameters, and its gradient.

    `scores` has shape (n_kinds, n_rows, n_classes). The parameters are as in `_unpack`.
    """
    rows = np.arange(len(codes))
    factors, common, shifts = _unpack(parameters, len(scores))
    logits = np.tensordot(common * factors, scores, axes=1) + biases + shifts
    log_proba = log_softmax(logits, axis=1)
    residual = np.exp(log_proba)
    residual[rows, codes] -= 1
    residual *= weights[:, None]
    slopes = common * np.tensordot(scores, residual, axes=2)
    gradient = np.r_[
        _WEIGHT_SPREAD * slopes,
        _TEMPERATURE_SPREAD * slopes @ factors,
        _BIAS_SPREAD * residual.sum(axis=0),
    ]
    loss = parameters @ parameters / 2 - weights @ log_proba[rows, codes]
    return loss, gradient + parameters


def _unpack(
    parameters: np.ndarray, n_kinds: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """Turn standard normal parameters into factors, a common one and class shifts."""
    return (
        1 + _WEIGHT_SPREAD * parameters[:n_kinds],
        np.exp(_TEMPERATURE_SPREAD * parameters[n_kinds]),
        _BIAS_SPREAD * parameters[n_kinds + 1 :],
    )


def fit_weights(
    scores: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    default_weights: np.ndarray,
    default_biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-negative weights and the class biases that explain the labels.

    Both are shrunk toward their defaults. A default weight of zero stays zero: a few
    lucky labels cannot redeem a source that failed on its own. `default_weights` has
    a row for each choice of defaults, the likeliest first.
    """
    n_kinds, _, n_classes = scores.shape
    bounds = [(-1 / _WEIGHT_SPREAD, None)] * n_kinds + [(-20, 20)] * (1 + n_classes)
    results = [
        minimize(
            penalised_log_loss,
            np.zeros(len(bounds)),
            args=(scores * defaults[:, None, None], default_biases, codes, weights),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 1e-6},
        )
        for defaults in default_weights
    ]
    best = np.argmin(
        [r.fun + rank * _NEXT_CHOICE_COST for rank, r in enumerate(results)]
    )
    factors, common, shifts = _unpack(results[best].x, n_kinds)
    return common * factors * default_weights[best], default_biases + shifts


def with_class_sizes(logits: np.ndarray, assumed: np.ndarray) -> np.ndarray:
    """Shift the pool's logits toward the class sizes that they themselves imply.

    They already hold the `assumed` shares, which must not count twice.
    """
    proba, shifts = softmax(logits, axis=1), np.ones(logits.shape[1])
    for _ in range(5):
        sizes = shifts * ((1 / (proba @ shifts)) @ proba) / len(proba)
        shifts = ((sizes + 1e-3) / (assumed + 1e-3)) ** _CLASS_SIZE_DAMPING
    return logits + np.log(shifts)


def spread(scores: np.ndarray) -> float:
    """Return the root mean square of scores, each row centred; 1 if that is 0."""
    variance = scores.var(axis=1).mean() if scores.size else 0.0
    return float(np.sqrt(variance)) if variance > 1e-12 else 1.0


def standardised(scores: np.ndarray) -> np.ndarray:
    """Return the scores with a spread of 1 among the rows that have any."""
    return scores / spread(scores[scores.any(axis=1)])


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
