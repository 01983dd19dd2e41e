"""The experts that learn from the labelled rows."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from scipy.stats import gmean
from sklearn.preprocessing import normalize

from skhet import _constants
from skhet._constants import LABEL_DIFFUSION, PENALTIES, VARIANCE_FLOOR
from skhet.evidence._experts import Expert, Scorer
from skhet.evidence._kinds import NEIGHBORS
from skhet.evidence._ridge import (
    Kernel,
    RowFunction,
    fit_kernel_ridge,
    fit_on_centres,
    fit_ridge,
    fit_squared_hinge,
    gaussian_kernel,
    laplace_kernel,
)
from skhet.evidence._task import Task, TrainingRows
from skhet.preparation._views import View, diffuse
from skhet.reading._features import Features, LinearMap
from skhet.target._folds import rank_within_class

# The mean squared distance between two rows of a view.
TYPICAL_DISTANCE = 2.0
_MAX_STEPS = 10
_MAX_STEP_CODES = 600
# Ridge fits a few labels of words almost exactly, so no score overshoots its target.
# The more labels there are, the further the hinge's solution lies from it.
_LABELS_PER_HINGE_STEP = 100
_MAX_HINGE_STEPS = 20
_GRAPH_KEYS = {NEIGHBORS: 1.0}


def learning_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts that learn from the labelled rows of each view."""
    for view in task.views:
        if view.has_unit_rows:
            yield from _direction_experts(task, view)
        else:
            yield from _column_experts(task, view)


def _direction_experts(task: Task, view: View) -> Iterator[Expert]:
    """Yield the experts of rows of length 1, in which no one column means much."""
    if view.rows.n_sparse:
        yield _word_expert(task, view)
    else:
        fit = partial(fit_linear, view.rows, PENALTIES["linear"])
        yield Expert(("linear",), view, fit)
    if task.uses_graph:
        yield Expert(("diffused",), view, partial(fit_diffused, view), _GRAPH_KEYS)
    kernel = laplace_kernel(view.nearness)
    yield Expert(("kernel",), view, partial(fit_kernel, view.rows.dense, kernel))


def _word_expert(task: Task, view: View) -> Expert:
    """Return the linear expert of the sparse words. The kernel expert reads their LSA.

    It hands its coefficients on as `linear`. There are more words than rows, so the
    network could not recover them from its scores of the rows.
    """
    words = Features(view.rows.sparse, view.rows.dense[:, :0])
    # Only true labels count toward the hinge: overshooting a soft target is an error.
    n_steps = min(len(task.labelled) // _LABELS_PER_HINGE_STEP, _MAX_HINGE_STEPS)
    fit_words = partial(_fit_words, words, n_steps)
    of_all_labels = cache(partial(fit_words, task.given))

    def fit(training: TrainingRows) -> Scorer:
        is_all = training is task.given
        model = of_all_labels() if is_all else fit_words(training)
        return _averaging_scorer(lambda positions: model(words[positions]))

    if not task.counts.any():
        # It will learn from guesses alone.
        return Expert(("linear",), view, fit)
    model = of_all_labels()
    coef = view.scales[0] * model.coef
    linear = LinearMap(view.columns[model.columns], coef, model.intercept)
    return Expert(("linear",), view, fit, linear=linear)


def _fit_words(words: Features, n_steps: int, training: TrainingRows) -> LinearMap:
    inputs = words.mixed(training.mixing)
    used = np.unique(inputs.sparse.indices)
    inputs = Features(inputs.sparse[:, used], inputs.dense)
    targets = regression_targets(training)
    coef, intercept = fit_squared_hinge(
        inputs, targets, training.weights, PENALTIES["linear"], n_steps
    )
    return LinearMap(used, coef, intercept)


def _column_experts(task: Task, view: View) -> Iterator[Expert]:
    """Yield the experts of a table's columns, each of which has its own meaning."""
    yield Expert(("linear",), view, partial(fit_linear, view.rows, PENALTIES["linear"]))
    if task.uses_graph:
        yield Expert(("diffused",), view, partial(fit_diffused, view), _GRAPH_KEYS)
    # These weigh the columns by the labels, so no column starts out ahead.
    points = _with_even_variances(view.rows.dense)
    yield Expert(("relevance",), view, partial(_fit_relevance, points))
    yield Expert(("thresholds",), view, partial(_fit_relevance, step_codes(points)))
    if task.family.is_exclusive:
        yield Expert(("discriminant",), view, partial(_fit_posteriors, points))
    if task.spreads_classes:
        yield Expert(
            ("propagation",), view, partial(_fit_propagation, view), _GRAPH_KEYS
        )


def _with_even_variances(points: np.ndarray) -> np.ndarray:
    """Return the columns with nearly equal variances, which sum to 1."""
    variances = points.var(axis=0)
    even = points / np.sqrt(variances + VARIANCE_FLOOR * variances.mean() + 1e-12)
    even /= np.sqrt(even.var(axis=0).sum()) or 1
    return even


def regression_targets(training: TrainingRows) -> np.ndarray:
    """Return the centred indicators, divided by the root of each class's relative size.

    Least squares would otherwise all but ignore a small class.
    """
    sizes = training.weights @ training.indicators
    scaled = training.indicators * np.sqrt(sizes.mean() / np.maximum(sizes, 1e-9))
    return scaled - np.average(scaled, axis=0, weights=training.weights)


def _averaging_scorer(score: Callable[[np.ndarray], np.ndarray]) -> Scorer:
    """Turn a function of row positions into a Scorer, which averages mixed rows."""

    def scorer(mixing: sparse.csr_matrix) -> np.ndarray:
        rows = np.unique(mixing.indices)
        return mixing[:, rows] @ score(rows)

    return scorer


def fit_linear(rows: Features, penalty: float, training: TrainingRows) -> Scorer:
    """Ridge regression on the columns."""
    inputs = rows.mixed(training.mixing)
    # Few labels use few of the words, and the others get no coefficient.
    used = np.unique(inputs.sparse.indices)
    inputs = Features(inputs.sparse[:, used], inputs.dense)
    targets = regression_targets(training)
    coef, intercept = fit_ridge(inputs, targets, training.weights, penalty)

    def score(positions: np.ndarray) -> np.ndarray:
        chosen = Features(rows.sparse[positions][:, used], rows.dense[positions])
        return chosen @ coef + intercept

    return _averaging_scorer(score)


def share_of_centres(n_labels: int) -> float:
    """Return the share of MAX_KERNEL_ROWS that a kernel can afford as its centres.

    A fit costs the number of labels times the square of the number of centres. With
    this share, that cost stops growing at MAX_KERNEL_ROWS labels.
    """
    limit = _constants.MAX_KERNEL_ROWS
    return float(np.sqrt(limit / max(n_labels, limit)))


def _kernel_regression(
    kernel: Kernel, points: np.ndarray, training: TrainingRows, penalty: float
) -> RowFunction:
    """Fit kernel ridge regression on all the labelled points, and return its predictor.

    If they are too many, it uses Nystroem centres, drawn evenly from the classes.
    """
    targets = regression_targets(training)
    n_centres = math.ceil(_constants.MAX_KERNEL_ROWS * share_of_centres(len(points)))
    if n_centres >= len(points):
        return fit_kernel_ridge(kernel, points, targets, training.weights, penalty)
    ranks = rank_within_class(training.indicators.argmax(axis=1))
    centres = points[np.argsort(ranks, kind="stable")[:n_centres]]
    return fit_on_centres(kernel, centres, points, targets, training.weights, penalty)


def fit_kernel(points: np.ndarray, kernel: Kernel, training: TrainingRows) -> Scorer:
    """Kernel ridge regression on the points."""
    labelled = training.mixing @ points
    predict = _kernel_regression(kernel, labelled, training, PENALTIES["kernel"])
    return lambda mixing: predict(mixing @ points)


def fit_diffused(view: View, training: TrainingRows) -> Scorer:
    """Ridge with a Gaussian kernel, on features that are averaged over the graph."""
    predict = _kernel_regression(
        gaussian_kernel(TYPICAL_DISTANCE),
        normalize(training.mixing @ view.diffused),
        training,
        PENALTIES["diffused"],
    )
    return _averaging_scorer(lambda positions: predict(view.diffused[positions]))


def fit_nearest_mean(view: View, training: TrainingRows) -> Scorer:
    """The cosine to each class's mean, on features that are averaged over the graph.

    Unlike ridge, which scores all wrong classes alike, it also ranks the runners-up.
    """
    membership = training.indicators * training.weights[:, None]
    means = normalize(membership.T @ (training.mixing @ view.diffused))
    return _averaging_scorer(lambda positions: view.diffused[positions] @ means.T)


def _fit_propagation(view: View, training: TrainingRows) -> Scorer:
    """Each class's share of the labels that long random walks bring to a row."""
    membership = training.indicators * training.weights[:, None]
    seeds = training.mixing.T @ (membership / np.maximum(membership.sum(axis=0), 1e-9))
    reached = diffuse(view.steps, seeds, *LABEL_DIFFUSION)
    shares = reached / (reached.sum(axis=1, keepdims=True) + 1e-30)
    return lambda mixing: mixing @ shares


def _fit_relevance(points: np.ndarray, training: TrainingRows) -> Scorer:
    """A Laplace kernel, with each column weighted by how well it separates classes."""
    relevance = column_relevance(
        training.mixing @ points, training.indicators, training.weights
    )
    points = points * np.sqrt(relevance, dtype=np.float32)
    points /= np.sqrt(points.var(axis=0).sum()) or 1
    return fit_kernel(points, laplace_kernel(TYPICAL_DISTANCE), training)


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
        # Quantiles that fall on one value give one code, which counts for them all.
        ranks, repeats = np.unique(ranks, return_counts=True)
        is_above = column[:, None] > values[ranks]
        codes.append(is_above * np.sqrt(repeats, dtype=np.float32))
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


def _fit_posteriors(points: np.ndarray, training: TrainingRows) -> Scorer:
    """The class probabilities of linear discriminant analysis.

    Ridge on indicators masks a class that lies between two others. This does not.
    """
    is_seen = training.indicators.sum(axis=0) > 0
    coef, intercept = fit_discriminant(
        training.mixing @ points, training.indicators[:, is_seen], training.weights
    )
    logits = points @ coef + intercept

    def score(mixing: sparse.csr_matrix) -> np.ndarray:
        # Not the logits, in which one far class would dwarf the gap between near ones.
        proba = np.zeros((mixing.shape[0], len(is_seen)), dtype=np.float32)
        proba[:, is_seen] = softmax(mixing @ logits, axis=1)
        return proba

    return score


def fit_discriminant(
    rows: np.ndarray, indicators: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits of linear discriminant analysis, for classes of equal size.

    The logit of a class with mean m is ``x' inv(S) m - m' inv(S) m / 2``. The
    covariance S is shrunk toward a sphere of the residuals' own volume, which is worth
    half as many rows as there are columns. A narrow direction thus stays narrow.
    """
    n_rows, n_columns = rows.shape
    membership = indicators * weights[:, None]
    means = (membership.T @ rows / membership.sum(axis=0)[:, None]).astype(float)
    residuals = (rows - indicators @ means) * np.sqrt(weights)[:, None]
    n_free = max(weights.sum() - len(means), 0)

    is_tall = n_columns <= n_rows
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
        # Woodbury's identity.
        inner = linalg.solve(gram, residuals @ means.T, assume_a="pos")
        coef = (means.T - residuals.T @ inner) / sphere
    coef *= n_free + n_columns / 2
    intercept = -(means * coef.T).sum(axis=1) / 2
    return coef.astype(np.float32), intercept
