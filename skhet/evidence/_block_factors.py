"""Weighing the blocks of features by the labels, as a Gaussian process would."""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from skhet.preparation._design import Design

# The noise of a class indicator, against a signal of 1.
NOISE = 0.3
# Standard deviations before any label is seen: of each factor's own logarithm, and of
# a term common to all, which stands for more or less noise.
_PRIOR_SPREAD = 0.5
_COMMON_SPREAD = 1.0
_MAX_BLOCKS = 50


def fit_block_factors(
    design: Design, blocks: np.ndarray, indicators: np.ndarray
) -> np.ndarray:
    """Return the factor on each block that makes these rows' labels likeliest."""
    factors = np.ones(blocks.max() + 1)
    indicators = indicators[:, indicators.any(axis=0) & ~indicators.all(axis=0)]
    counts = indicators.sum(axis=0)
    # Without two rows of one class, nothing shows what makes rows alike.
    if len(factors) == 1 or len(counts) < 2 or counts.max() < 2:
        return factors
    # Very many blocks would not fit in memory, so the last ones share a factor.
    groups = np.minimum(np.arange(len(factors)), _MAX_BLOCKS - 1)
    kernels = [design.select(groups[blocks] == g).gram() for g in np.unique(groups)]
    result = minimize(
        negative_log_evidence,
        np.zeros(len(kernels)),
        args=(np.array(kernels, dtype=float), indicators - indicators.mean(axis=0)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-5, 5)] * len(kernels),
        # The first step may land on the plateau where blocks are switched off, and
        # the loss has a large constant, so a loose tolerance would stop there.
        options={"maxiter": 50, "ftol": 1e-10, "gtol": 1e-2},
    )
    return np.exp(result.x)[groups]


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
