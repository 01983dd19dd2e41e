"""Ridge regression with an intercept: linear, with a squared hinge, or a kernel."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from skhet._threads import map_in_threads
from skhet.reading._features import Features

Kernel = Callable[[np.ndarray], np.ndarray]  # of squared distances, in place
RowFunction = Callable[[np.ndarray], np.ndarray]  # gives some values for each row

# Beyond this many rows, conjugate gradients are faster than a sparse Gram matrix.
_MAX_DIRECT_ROWS = 500
_TOLERANCE = 0.02
_BATCH_ROWS = 256
_GRAM_BATCH_ROWS = 2048
_ROUNDING = 1e-5
# Batches are summed in double precision, so this floor can be lower than the usual.
_CENTRES_FLOOR = 3e-8
# About this share of the rows fall short of a target, and so give the hinge curvature.
_SHORT_SHARE = 0.1
_NEWTON_STEPS = 3


def fit_ridge(
    rows: Features,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    max_steps: int = 15,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``sum(weights * (rows @ W + b - targets)**2) + penalty * |W, b|**2``."""
    design, targets = _weighted(rows, targets, weights)
    dense = design.dense
    n_rows, n_dense = dense.shape
    if not rows.n_sparse and n_dense < n_rows:
        coef = _cholesky_solver(dense.T @ dense, penalty)(dense.T @ targets)
    elif not rows.n_sparse or n_rows <= _MAX_DIRECT_ROWS:
        gram = dense @ dense.T + (design.sparse @ design.sparse.T).toarray()
        coef = design.transposed_product(_cholesky_solver(gram, penalty)(targets))
    else:
        dual_coef = _conjugate_gradients(design, targets, penalty, max_steps)
        coef = design.transposed_product(dual_coef)
    return coef[:-1], coef[-1]


def fit_squared_hinge(
    rows: Features,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    n_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_ridge`, but a score beyond its target, away from 0, is no error.

    It takes `n_steps` of nonlinear conjugate gradients from the ridge solution.
    """
    coef = np.vstack(fit_ridge(rows, targets, weights, penalty))
    design, targets = _weighted(rows, targets, weights)
    sides = np.sign(targets)
    gaps = sides * (targets - design @ coef)
    curvatures = penalty + _SHORT_SHARE * design.squares().astype(np.float32)[:, None]
    direction = np.zeros_like(coef)
    last_descent = np.zeros_like(coef)
    last_size = np.inf
    for _ in range(n_steps):
        downhill = design.transposed_product(sides * np.maximum(gaps, 0))
        downhill -= penalty * coef
        descent = downhill / curvatures
        size = _dots(downhill, descent)
        # Polak and Ribiere's rule.
        direction *= np.maximum(size - _dots(downhill, last_descent), 0) / last_size
        direction += descent
        closing = sides * (design @ direction)
        step = _hinge_step(
            gaps,
            closing,
            penalty * _dots(coef, direction),
            penalty * _dots(direction, direction),
        )
        coef += step * direction
        gaps -= step * closing
        last_descent = descent
        last_size = size + 1e-30
    return coef[:-1], coef[-1]


def _hinge_step(
    gaps: np.ndarray, closing: np.ndarray, slope: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Return each column's best step t along a line, by Newton's method.

    It minimises ``|max(gaps - t closing, 0)|**2 + 2 slope t + curvature t**2``.
    """
    step = np.zeros_like(slope)
    for _ in range(_NEWTON_STEPS):
        active = closing * (gaps > step * closing)
        step = (_dots(active, gaps) - slope) / (
            _dots(active, active) + curvature + 1e-30
        )
    return step


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each column of `first` with that of `second`."""
    return np.einsum("ij,ij->j", first, second)


def _weighted(
    rows: Features, targets: np.ndarray, weights: np.ndarray
) -> tuple[Features, np.ndarray]:
    """Return the rows with a constant, and the targets, times the weights' roots."""
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    dense = np.hstack([rows.dense * roots, roots], dtype=np.float32)
    design = Features(rows.sparse.multiply(roots).tocsr(), dense)
    return design, targets.astype(np.float32) * roots


def _cholesky_solver(
    gram: np.ndarray, penalty: np.ndarray | float, floor: float = 1e-6
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a solver of ``(gram + penalty) x = b``. It overwrites `gram`."""
    # The floor keeps the matrix positive definite in single precision.
    gram.flat[:: len(gram) + 1] += penalty + floor * gram.trace()
    root = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return lambda targets: linalg.cho_solve(root, targets, check_finite=False)


def _conjugate_gradients(
    design: Features, targets: np.ndarray, penalty: float, max_steps: int
) -> np.ndarray:
    """Solve ``(design @ design.T + penalty) x = targets``, all columns together.

    The preconditioner is exact for the dense columns, and takes the sparse rows for
    orthogonal, as rare words nearly make them.
    """
    dense = design.dense
    diagonal = (penalty + row_norms(design.sparse, squared=True))[:, None]
    scaled = dense / diagonal
    solve = _cholesky_solver(dense.T @ scaled, 1.0)

    def precondition(values: np.ndarray) -> np.ndarray:
        return values / diagonal - scaled @ solve(scaled.T @ values)

    solution = np.zeros_like(targets)
    residual = targets.copy()
    direction = precondition(residual)
    size = (residual * direction).sum(axis=0)
    first_size = size
    for _ in range(max_steps):
        image = design @ design.transposed_product(direction) + penalty * direction
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        solution += step * direction
        residual -= step * image
        descent = precondition(residual)
        last_size = size
        size = (residual * descent).sum(axis=0)
        if size.sum() <= _TOLERANCE**2 * first_size.sum():
            break
        direction = descent + size / (last_size + 1e-30) * direction
    return solution


def fit_kernel_ridge(
    kernel: Kernel,
    points: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
) -> RowFunction:
    """Return the predictor of ridge regression with the kernel plus a constant."""
    similarities = _similarities_to(points, kernel)
    gram = np.empty((len(points), len(points)), dtype=np.float32)
    for batch in gen_batches(len(points), _BATCH_ROWS):
        np.add(similarities(points[batch]), 1, out=gram[batch])
    dual_coef = _cholesky_solver(gram, penalty / weights)(targets.astype(np.float32))

    return _kernel_predictor(similarities, dual_coef, dual_coef.sum(axis=0))


def fit_on_centres(
    kernel: Kernel,
    centres: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
) -> RowFunction:
    """As `fit_kernel_ridge`, among the sums of kernels around `centres` (Nystroem).

    Every point's target counts, at a cost of ``len(points) * len(centres)**2``.
    """
    similarities = _similarities_to(centres, kernel)
    among_centres = similarities(centres)
    # Single precision would lose the differences beside what all points share.
    shift = among_centres.mean(axis=0)
    gram = np.zeros((len(centres) + 1, len(centres) + 1))
    gram[:-1, :-1] = penalty * among_centres
    moments = np.zeros((len(gram), targets.shape[1]))
    for batch in gen_batches(len(points), _GRAM_BATCH_ROWS):
        rows = Features.of_dense(similarities(points[batch]) - shift)
        design, weighted_targets = _weighted(rows, targets[batch], weights[batch])
        gram += design.dense.T @ design.dense
        moments += design.dense.T @ weighted_targets
    coef = _cholesky_solver(gram, 0.0, floor=_CENTRES_FLOOR)(moments).astype(np.float32)
    return _kernel_predictor(similarities, coef[:-1], coef[-1] - shift @ coef[:-1])


def _similarities_to(points: np.ndarray, kernel: Kernel) -> RowFunction:
    """Return the function that gives the kernel between any rows and the points."""
    ones = np.ones((len(points), 1), dtype=np.float32)
    # One product then gives |x|**2 - 2 x.p + |p|**2.
    centres = np.hstack([-2 * points, ones, row_norms(points, squared=True)[:, None]]).T

    def similarities(rows: np.ndarray) -> np.ndarray:
        lengths = row_norms(rows, squared=True)[:, None]
        distances = np.hstack([rows, lengths, np.ones_like(lengths)]) @ centres
        # A root would magnify the rounding error of a row's distance to its copy.
        distances -= _ROUNDING
        return kernel(np.maximum(distances, 0, out=distances))

    return similarities


def _kernel_predictor(
    similarities: RowFunction, coef: np.ndarray, intercept: np.ndarray
) -> RowFunction:
    def predict(rows: np.ndarray) -> np.ndarray:
        batches = [rows[batch] for batch in gen_batches(len(rows), _BATCH_ROWS)]
        scores = map_in_threads(lambda batch: similarities(batch) @ coef, batches)
        return np.vstack(scores) + intercept

    return predict


def gaussian_kernel(bandwidth: float) -> Kernel:
    """Return exp(-D / bandwidth), where D is the squared distance."""

    def kernel(distances: np.ndarray) -> np.ndarray:
        distances *= -1 / bandwidth
        return np.exp(distances, out=distances)

    return kernel


def laplace_kernel(bandwidth: float) -> Kernel:
    """Return exp(-sqrt(D / bandwidth)), which follows the nearest rows more closely."""
    decay = gaussian_kernel(bandwidth**0.5)
    return lambda distances: decay(np.sqrt(distances, out=distances))
