"""Greedy kernel coverage of weighted witnesses, on unit-length points."""

import numpy as np
from sklearn.utils import gen_batches

_KERNEL_WIDTH = 0.5
_BLOCK_ROWS = 128


def similarity(points: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    """Return the Gaussian kernel, of shape (n_points, n_witnesses)."""
    kernel = points @ witnesses.T
    kernel -= 1
    kernel /= _KERNEL_WIDTH
    return np.exp(kernel, out=kernel)


def covered_by(points: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    """Return each witness's similarity to the nearest of the points, or 0."""
    covered = np.zeros(len(witnesses), dtype=witnesses.dtype)
    for start in range(0, len(points), _BLOCK_ROWS):
        kernel = similarity(points[start : start + _BLOCK_ROWS], witnesses)
        covered = np.maximum(covered, kernel.max(axis=0))
    return covered


def coverage_gains(
    kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray
) -> np.ndarray:
    """Return the weighted coverage that each row of `kernel` would add."""
    gains = np.empty(len(kernel))
    for block in gen_batches(len(kernel), _BLOCK_ROWS):
        excess = kernel[block] - covered
        gains[block] = np.maximum(excess, 0, out=excess) @ weights
    return gains


def greedy_cover(
    kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray, n_picks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pick, `n_picks` times, the row of `kernel` that adds most coverage.

    A row's gain can only fall as others are picked, so its last gain is a bound, and
    only the rows with the highest bounds need another look.

    Returns
    -------
    picks : ndarray of shape (n_picks,)
    gains : ndarray of shape (n_picks,)
        What each added at its turn.
    """
    bounds = coverage_gains(kernel, weights, covered)
    is_exact = np.ones(len(kernel), dtype=bool)
    picks, gains = np.empty(n_picks, dtype=int), np.empty(n_picks)
    n_looks = min(_BLOCK_ROWS, len(kernel))
    for turn in range(n_picks):
        while not is_exact[best := bounds.argmax()]:
            outdated = np.where(is_exact, -np.inf, bounds)
            top = np.argpartition(outdated, -n_looks)[-n_looks:]
            top = top[np.isfinite(outdated[top])]
            # Rounding must not lift a gain above its bound.
            fresh = coverage_gains(kernel[top], weights, covered)
            bounds[top], is_exact[top] = np.minimum(fresh, bounds[top]), True
        picks[turn], gains[turn] = best, bounds[best]
        covered = np.maximum(covered, kernel[best])
        bounds[best] = -np.inf
        is_exact = bounds <= 0
    return picks, gains
