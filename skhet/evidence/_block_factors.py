"""Weighing the blocks of features by the labels.

A Gaussian process's marginal likelihood gives the direction in which the factors should
change. It judges a regression, and overrates words among many classes, so held-out
classification decides how far to go.
"""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import log_softmax

from skhet.data._folds import deal_folds
from skhet.evidence._held_out import N_FOLDS, held_out_ridge
from skhet.evidence._weighting import standardised
from skhet.preparation._design import Design

# The noise of a class indicator, against a signal of 1.
NOISE = 0.3
# Standard deviations before any label is seen: of each factor's own logarithm, and of
# a term common to all, which stands for more or less noise.
_PRIOR_SPREAD = 0.5
_COMMON_SPREAD = 1.0
_MAX_BLOCKS = 50
# Multiples of the likelihood's change to try, and the prior spread of the result.
_STEPS = (0, 0.5, 1, 2, 3, 5, 8)
_STEP_SPREAD = 1.0
_INVERSE_TEMPERATURES = (0.5, 1, 1.5, 2)


def fit_block_factors(
    design: Design, blocks: np.ndarray, indicators: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the factor on each block that makes these rows' labels likeliest.

    Also return minus the log evidence, by which designs can be compared.
    """
    factors = np.ones(blocks.max() + 1)
    indicators = indicators[:, indicators.any(axis=0) & ~indicators.all(axis=0)]
    counts = indicators.sum(axis=0)
    # Without two rows of one class, nothing shows what makes rows alike.
    if len(factors) == 1 or len(counts) < 2 or counts.max() < 2:
        return factors, 0.0
    # Very many blocks would not fit in memory, so the last ones share a factor.
    groups = np.minimum(np.arange(len(factors)), _MAX_BLOCKS - 1)
    kernels = np.array(
        [design.select(groups[blocks] == g).gram() for g in np.unique(groups)], float
    )
    targets = indicators - indicators.mean(axis=0)
    likeliest = likeliest_log_factors(kernels, targets)
    candidates = np.outer(_STEPS, likeliest - likeliest.mean())
    losses = [held_out_loss(own, kernels, indicators) for own in candidates]
    factors = np.exp(candidates[np.argmin(losses)])[groups]
    return factors, negative_log_evidence(likeliest, kernels, targets)[0]


def likeliest_log_factors(kernels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Minimise `negative_log_evidence`."""
    return minimize(
        negative_log_evidence,
        np.zeros(len(kernels)),
        args=(kernels, targets),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-5, 5)] * len(kernels),
        # The first step may land on the plateau where blocks are switched off, and
        # the loss has a large constant, so a loose tolerance would stop there.
        options={"maxiter": 50, "ftol": 1e-10, "gtol": 1e-2},
    ).x


def held_out_loss(
    log_factors: np.ndarray, kernels: np.ndarray, indicators: np.ndarray
) -> float:
    """Return ridge's held-out log loss with these factors, plus their prior's."""
    kernel = np.tensordot(np.exp(2 * log_factors), kernels, axes=1)
    kernel /= kernel.diagonal().mean() or 1.0
    scores = held_out_ridge(
        kernel + 1 + NOISE * np.eye(len(kernel)),
        indicators - indicators.mean(),
        deal_folds(indicators.argmax(axis=1), N_FOLDS, restart=True),
    )
    scores = standardised(scores)
    loss = min(
        -np.vdot(indicators, log_softmax(factor * scores, axis=1))
        for factor in _INVERSE_TEMPERATURES
    )
    return float(loss + log_factors @ log_factors / _STEP_SPREAD**2 / 2)


def negative_log_evidence(
    log_factors: np.ndarray, kernels: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return minus the log posterior of the factors, and its gradient.

    The columns of `targets` are centred class indicators, which sum to zero. Their
    common amplitude is maximised out.
    """
    n_rows, n_outputs = targets.shape[0], targets.shape[1] - 1
    variances = np.exp(2 * log_factors)
    covariance = np.tensordot(variances, kernels, axes=1) + 1 + NOISE * np.eye(n_rows)
    root = linalg.cho_factor(covariance)
    inverse = linalg.cho_solve(root, np.eye(n_rows))
    dual = inverse @ targets
    misfit = np.vdot(dual, targets)
    loss = n_outputs * (n_rows / 2 * np.log(misfit) + np.log(root[0].diagonal()).sum())
    slope = n_outputs * (inverse - n_rows / misfit * dual @ dual.T)
    gradient = variances * np.tensordot(kernels, slope, axes=2)
    prior = _PRIOR_SPREAD**2 * np.eye(len(kernels)) + _COMMON_SPREAD**2
    pull = np.linalg.solve(prior, log_factors)
    return loss + log_factors @ pull / 2, gradient + pull
