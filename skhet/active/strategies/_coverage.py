"""Greedy kernel coverage of the pool, weighted by the model's uncertainty."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from skhet._persistence import public
from skhet.active._model import in_batches
from skhet.active._rows import Selection
from skhet.active.strategies._base import Candidates, Picks, Strategy

# The kernel's width allows for at least this many labels to come.
_MIN_NEXT_LABELS = 10
_ROWS_FOR_WIDTH = 200
# Near copies would give a width of zero, and texts one that spans several topics.
_WIDTH_LIMITS = 1e-3, 0.2
_UNCERTAINTY_FLOOR = 0.05
# Nearly every row has some doubtful tag, so their plain sums would differ too little.
_TAG_POWER = 4
_MAX_CANDIDATES = 20_000
_MAX_TARGETS = 3_000
_BLOCK_ROWS = 128


@public("skhet.active")
def coverage(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the rows that stand for most of what the model is still unsure about.

    Each pick adds the most kernel coverage of the pool's diffused features, given
    the labelled rows and the earlier picks. Pool rows count by their uncertainty.
    The kernel narrows as labels are added. The idea is known as MaxHerding and
    Uncertainty Herding.

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Any classifier will do, and it needs no label yet.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The share of the pool's weight that each pick newly covers.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skhet.active import ProactiveLearner, coverage
    >>> X, y = make_blobs(centers=4, cluster_std=0.3, random_state=0)
    >>> indices, _ = coverage(ProactiveLearner(), X, n_instances=4)
    >>> sorted(y[indices].tolist())
    [0, 1, 2, 3]
    """
    return Coverage()(learner, X, n_instances)


class Coverage(Strategy):
    """The weight of the target rows, a sample of the pool, that a pick newly covers."""

    def is_ready(self, candidates: Candidates) -> bool:
        return True

    def utilities(self, candidates: Candidates) -> np.ndarray:
        targets = _targets(candidates, _cheapest_first(candidates))

        def gains(rows: Selection) -> np.ndarray:
            points = candidates.space.diffused(rows)
            kernel = similarity(points, targets.points, targets.width)
            return coverage_gains(kernel, targets.weights, targets.covered)

        return in_batches(gains, candidates.pool)

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        n_picks, order = n_instances or 1, _cheapest_first(candidates)
        shortlist = np.sort(order[: max(_MAX_CANDIDATES, n_picks)])
        targets = _targets(candidates, order)
        points = candidates.space.diffused(candidates.pool[shortlist])
        kernel = similarity(points, targets.points, targets.width)
        picks, gains = greedy_cover(kernel, targets.weights, targets.covered, n_picks)
        return shortlist[picks], gains


class _Targets(NamedTuple):
    """The rows that stand for the pool."""

    points: np.ndarray
    weights: np.ndarray  # they sum to 1
    covered: np.ndarray  # the similarity to the nearest labelled or claimed row
    width: float  # of the kernel


def _cheapest_first(candidates: Candidates) -> np.ndarray:
    """Shuffle the candidates, but lead with the random sample that the graph holds."""
    in_graph = candidates.space.in_graph(candidates.pool)
    return np.lexsort((candidates.random_scores(), ~in_graph))


def _targets(candidates: Candidates, order: np.ndarray) -> _Targets:
    rows, model = candidates.pool[np.sort(order[:_MAX_TARGETS])], candidates.model
    points = candidates.space.diffused(rows)
    weights = np.ones(len(rows))
    if model.is_informed:
        doubt = tag_uncertainty if model.has_tags else class_uncertainty
        weights = doubt(candidates.probabilities(rows))
    n_next = max(_MIN_NEXT_LABELS, len(model.classes))
    width = kernel_width(points, len(candidates.labels) + n_next)
    covered = np.zeros(len(rows), dtype=np.float32)
    pending = Selection(rows.rows, np.array(candidates.pending, dtype=int))
    for taken in filter(len, [candidates.labelled, pending]):
        nearness = covered_by(candidates.space.diffused(taken), points, width)
        covered = np.maximum(covered, nearness)
    return _Targets(points, (weights / weights.sum()).astype("f4"), covered, width)


def kernel_width(points: np.ndarray, n_labels: int) -> float:
    """Return the typical cosine distance within which a label has its share of rows."""
    distances = 1 - points[:: len(points) // _ROWS_FOR_WIDTH + 1] @ points.T
    rank = min(max(len(points) // n_labels, 2), len(points) - 1)
    typical = np.median(np.partition(distances, rank)[:, rank])
    return float(np.clip(typical, *_WIDTH_LIMITS))


def class_uncertainty(proba: np.ndarray) -> np.ndarray:
    """Return one minus each row's margin between its two likeliest classes."""
    proba = np.partition(proba, -2, axis=1)
    return _UNCERTAINTY_FLOOR + 1 - (proba[:, -1] - proba[:, -2])


def tag_uncertainty(proba: np.ndarray) -> np.ndarray:
    """Return a weight that grows with the summed variance of each row's tags."""
    return (_UNCERTAINTY_FLOOR + (proba * (1 - proba)).sum(axis=1)) ** _TAG_POWER


def similarity(points: np.ndarray, targets: np.ndarray, width: float) -> np.ndarray:
    """Return the Gaussian kernel, of shape (n_points, n_targets)."""
    kernel = points @ targets.T
    kernel -= 1
    kernel /= width
    # Smaller values would be subnormal, which is slow.
    np.maximum(kernel, -60, out=kernel)
    return np.exp(kernel, out=kernel)


def covered_by(points: np.ndarray, targets: np.ndarray, width: float) -> np.ndarray:
    """Return each target's similarity to the nearest of the points, or 0."""
    covered = np.zeros(len(targets), dtype=targets.dtype)
    for start in range(0, len(points), _BLOCK_ROWS):
        kernel = similarity(points[start : start + _BLOCK_ROWS], targets, width)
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
