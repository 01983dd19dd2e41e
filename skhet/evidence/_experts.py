"""The interface of every kind of evidence, and the experts that learn from labels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from scipy.stats import gmean
from sklearn.preprocessing import normalize

from skhet import _constants
from skhet._constants import LABEL_DIFFUSION, PENALTIES, VARIANCE_FLOOR
from skhet.data._labels import rank_within_class
from skhet.evidence._ridge import (
    Kernel,
    fit_kernel_ridge,
    fit_ridge,
    gaussian_kernel,
    laplace_kernel,
)
from skhet.evidence._task import Labels, Task
from skhet.preparation._features import COLUMNS, Features, LinearMap, View, diffuse

# From weighted means of the task's rows to a score for each class.
Scorer = Callable[[sparse.csr_matrix], np.ndarray]

NEIGHBORS = "neighbors"
# The mean squared distance between two rows of a view.
TYPICAL_DISTANCE = 2.0
_MAX_STEPS, _MAX_STEP_CODES = 10, 600


@dataclass(frozen=True)
class Expert:
    """One way to score rows against the classes, in any units.

    Attributes
    ----------
    kinds : tuple of str
        What the gate knows it as. A kind that the gate has never seen is judged by its
        held-out scores alone.
    view : View
        The space whose graph tells whether its scores are smooth.
    fit : function
        Learns from some of the labels, and returns the scorer.
    keys : mapping
        The entries of `evidence_weights_` that share its weight, and their shares.
    is_zero_shot : bool
        Whether it can find a class that has no label.
    learns : bool
        Whether `fit` reads the labels, so that they must be held out to judge it.
    trust : float
        What it claims before any label is seen; about 1 is strong.
    support : float or None
        The smoothness of the votes that it is made from, which shows if they suit X.
    linear : LinearMap or None
        Its scores as a function of the Features, if they are one. The network then
        gets them right on rows unlike those of `fit`.
    confusions : ndarray or None
        The guessers', if it reads a row's own guesses. `fit_predict` needs them.
    model : str or None
        The key of the model whose scores it reads, if it does not read its view.
    """

    kinds: tuple[str, ...]
    view: View
    fit: Callable[[Labels], Scorer]
    keys: Mapping[str, float] = field(default_factory=dict)
    is_zero_shot: bool = False
    learns: bool = True
    trust: float = 1.0
    support: float | None = None
    linear: LinearMap | None = None
    confusions: np.ndarray | None = None
    model: str | None = None


def fixed_expert(kinds: tuple[str, ...], scores: np.ndarray, **fields: Any) -> Expert:
    """Return the expert that gives the task's rows these scores, and learns nothing."""

    def fit(labels: Labels) -> Scorer:
        return lambda mixing: mixing @ scores

    fields.setdefault("is_zero_shot", True)
    return Expert(kinds, fit=fit, learns=False, **fields)


def spread(scores: np.ndarray, are_tags: bool) -> float:
    """Return the root mean square score. Classes compete, so only differences count."""
    if not are_tags:
        scores = scores - scores.mean(axis=1, keepdims=True)
    size = float(np.sqrt(np.mean(scores**2))) if scores.size else 0.0
    return size if size > 1e-6 else 0.0


def smoothness(view: View, scores: np.ndarray, rows: np.ndarray) -> float:
    """Return how much of these rows' centred scores their neighbours share."""
    own = scores[rows]
    return float(np.vdot(view.steps[rows] @ scores, own) / (np.vdot(own, own) + 1e-9))


def learners(task: Task) -> Iterator[Expert]:
    """Yield the experts that learn from the labelled rows of each view."""
    by_graph = {NEIGHBORS: 1.0}
    for view in task.views:
        dense, linear = view.rows.dense, view.rows
        if view.name != COLUMNS and linear.n_sparse:
            # The kernel reads the LSA of words, so the linear model reads them alone.
            linear = Features(linear.sparse, dense[:, :0])
        yield Expert(
            ("linear",), view, partial(fit_linear, linear, PENALTIES["linear"])
        )
        if task.uses_graph:
            yield Expert(("diffused",), view, partial(fit_diffused, view), by_graph)
        if view.name != COLUMNS:
            near = laplace_kernel(view.nearness)
            yield Expert(("kernel",), view, partial(fit_kernel, dense, near))
            continue
        # These weigh the columns by the labels, so no column starts out ahead.
        variances = dense.var(axis=0)
        even = dense / np.sqrt(variances + VARIANCE_FLOOR * variances.mean() + 1e-12)
        even /= np.sqrt(even.var(axis=0).sum()) or 1
        yield Expert(("relevance",), view, partial(_relevance, even))
        yield Expert(("thresholds",), view, partial(_relevance, step_codes(even)))
        if not task.are_tags:
            yield Expert(("discriminant",), view, partial(_discriminant, even))
        if task.uses_graph and not task.are_tags:
            yield Expert(("propagation",), view, partial(_propagation, view), by_graph)


def regression_targets(labels: Labels) -> np.ndarray:
    """Return the indicators, centred, over the root of each class's relative size.

    Least squares would otherwise all but ignore a small class.
    """
    sizes = labels.weights @ labels.indicators
    scaled = labels.indicators * np.sqrt(sizes.mean() / np.maximum(sizes, 1e-9))
    return scaled - np.average(scaled, axis=0, weights=labels.weights)


def by_row(score: Callable[[np.ndarray], np.ndarray]) -> Scorer:
    """Return the scorer that averages what `score` gives for the task's rows."""

    def scorer(mixing: sparse.csr_matrix) -> np.ndarray:
        rows = np.unique(mixing.indices)
        return mixing[:, rows] @ score(rows)

    return scorer


def fit_linear(rows: Features, penalty: float, labels: Labels) -> Scorer:
    """Ridge regression on the columns."""
    train = rows.mixed(labels.rows)
    # Few labels use few of the words, and the others get no coefficient.
    used = np.unique(train.sparse.indices)
    train = Features(train.sparse[:, used], train.dense)
    coef, intercept = fit_ridge(
        train, regression_targets(labels), labels.weights, penalty
    )
    return by_row(
        lambda i: Features(rows.sparse[i][:, used], rows.dense[i]) @ coef + intercept
    )


def _at_most(labels: Labels, n_rows: int) -> Labels:
    """Take the labels from the classes in turn, until there are enough."""
    if len(labels.weights) <= n_rows:
        return labels
    ranks = rank_within_class(labels.indicators.argmax(axis=1))
    return labels.take(np.sort(np.argsort(ranks, kind="stable")[:n_rows]))


def fit_kernel(points: np.ndarray, kernel: Kernel, labels: Labels) -> Scorer:
    """Kernel ridge regression on the points."""
    labels = _at_most(labels, _constants.MAX_KERNEL_ROWS)
    targets, penalty = regression_targets(labels), PENALTIES["kernel"]
    predict = fit_kernel_ridge(
        kernel, labels.rows @ points, targets, labels.weights, penalty
    )
    return lambda mixing: predict(mixing @ points)


def fit_diffused(view: View, labels: Labels) -> Scorer:
    """Ridge with a Gaussian kernel, on features that are averaged over the graph."""
    labels, points = _at_most(labels, _constants.MAX_KERNEL_ROWS), view.diffused
    predict = fit_kernel_ridge(
        gaussian_kernel(TYPICAL_DISTANCE),
        normalize(labels.rows @ points),
        regression_targets(labels),
        labels.weights,
        PENALTIES["diffused"],
    )
    return by_row(lambda rows: predict(points[rows]))


def _propagation(view: View, labels: Labels) -> Scorer:
    """Each class's share of the labels that long random walks bring to a row."""
    seeds = labels.indicators * labels.weights[:, None]
    seeds = labels.rows.T @ (seeds / np.maximum(seeds.sum(axis=0), 1e-9))
    reached = diffuse(view.steps, seeds, *LABEL_DIFFUSION)
    shares = reached / (reached.sum(axis=1, keepdims=True) + 1e-30)
    return lambda mixing: mixing @ shares


def _relevance(points: np.ndarray, labels: Labels) -> Scorer:
    """A Laplace kernel in which each column counts as much as it tells the classes."""
    scales = column_relevance(labels.rows @ points, labels.indicators, labels.weights)
    points = points * np.sqrt(scales, dtype=np.float32)
    points /= np.sqrt(points.var(axis=0).sum()) or 1
    return fit_kernel(points, laplace_kernel(TYPICAL_DISTANCE), labels)


def step_codes(points: np.ndarray) -> np.ndarray:
    """Return whether each value lies above each of some quantiles of its column.

    Squared distances are then sums of differences in rank, as a forest sees them.
    """
    n_steps = np.clip(_MAX_STEP_CODES // points.shape[1], 1, _MAX_STEPS)
    quantiles = np.quantile(points, (np.arange(n_steps) + 0.5) / n_steps, axis=0)
    codes = []
    for column, cuts in zip(points.T, quantiles.T, strict=True):
        values = np.unique(column)
        ranks = np.searchsorted(values, cuts, "right").clip(max=len(values) - 1) - 1
        ranks, repeats = np.unique(ranks, return_counts=True)
        codes.append((column[:, None] > values[ranks]) * np.sqrt(repeats, dtype="f4"))
    return np.hstack(codes)


def column_relevance(
    rows: np.ndarray, indicators: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the share of each column's variance that the classes explain.

    What chance would explain is taken off, and a floor keeps every column in play.
    """
    membership = indicators * weights[:, None]
    sizes = membership.sum(axis=0)
    centred = rows - np.average(rows, axis=0, weights=weights)
    between = (1 / np.maximum(sizes, 1e-9)) @ (membership.T @ centred) ** 2
    explained = between / (weights @ centred**2 + 1e-9)
    chance = max(int(np.count_nonzero(sizes)) - 1, 1) / max(len(rows) - 1, 1)
    excess = np.maximum(explained - chance, 0)
    return excess + 0.1 * excess.mean() + 1e-4


def _discriminant(points: np.ndarray, labels: Labels) -> Scorer:
    """Ridge on indicators masks a class that lies between two others. This does not."""
    seen = labels.indicators.sum(axis=0) > 0
    coef, intercept = fit_discriminant(
        labels.rows @ points, labels.indicators[:, seen], labels.weights
    )
    logits = points @ coef + intercept

    def score(mixing: sparse.csr_matrix) -> np.ndarray:
        # Not the logits, in which one far class would dwarf the gap between near ones.
        proba = np.zeros((mixing.shape[0], len(seen)), dtype=np.float32)
        proba[:, seen] = softmax(mixing @ logits, axis=1)
        return proba

    return score


def fit_discriminant(
    rows: np.ndarray, indicators: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits of linear discriminant analysis, for classes of equal size.

    The covariance is shrunk toward a sphere of the residuals' own volume, which is
    worth half as many rows as there are columns. A narrow direction thus stays narrow.
    """
    membership = indicators * weights[:, None]
    means = (membership.T @ rows / membership.sum(axis=0)[:, None]).astype(float)
    residuals = (rows - indicators @ means) * np.sqrt(weights)[:, None]
    n_free, n_columns = max(weights.sum() - len(means), 0), rows.shape[1]
    is_tall = n_columns <= len(rows)
    gram = residuals.T @ residuals if is_tall else residuals @ residuals.T
    spreads = linalg.eigvalsh(gram)
    spreads = spreads[spreads > 1e-5 * spreads[-1] + 1e-12]
    volume = len(spreads) * gmean(spreads) if spreads.size else 0.0
    # With no residual yet, half of the rows' total variance of 1 lies within classes.
    sphere = (volume + 0.5 / (n_free + 1)) / (n_free + 1) / 2
    gram.flat[:: len(gram) + 1] += sphere
    if is_tall:
        coef = linalg.solve(gram, means.T, assume_a="pos")
    else:
        inner = linalg.solve(gram, residuals @ means.T, assume_a="pos")
        coef = (means.T - residuals.T @ inner) / sphere
    coef *= n_free + n_columns / 2
    return coef.astype(np.float32), -(means * coef.T).sum(axis=1) / 2
