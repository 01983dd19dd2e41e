"""Ridge regression with a constant term, linear and with a kernel."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from skhet.reading._features import Features

Kernel = Callable[[np.ndarray], np.ndarray]  # of squared distances, in place

# Beyond this many rows, conjugate gradients are faster than a sparse Gram matrix.
_MAX_DIRECT_ROWS = 500
_TOLERANCE = 0.02
_BATCH_ROWS = 256
_ROUNDING = 1e-5


def fit_ridge(
    rows: Features,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    max_steps: int = 15,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``sum(weights * (rows @ W + b - targets)**2) + penalty * |W, b|**2``."""
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    dense = np.hstack([rows.dense * roots, roots], dtype=np.float32)
    design = Features(rows.sparse.multiply(roots).tocsr(), dense)
    targets = targets.astype(np.float32) * roots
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


def _cholesky_solver(
    gram: np.ndarray, penalty: np.ndarray | float
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that solves ``(gram + penalty) x = b``. `gram` is spent."""
    # The floor keeps the matrix positive definite in single precision.
    gram.flat[:: len(gram) + 1] += penalty + 1e-6 * gram.trace()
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
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the predictor of ridge regression with the kernel plus a constant."""
    ones = np.ones((len(points), 1), dtype=np.float32)
    # One product then gives |x|**2 - 2 x.p + |p|**2.
    centres = np.hstack([-2 * points, ones, row_norms(points, squared=True)[:, None]]).T

    def similarities(rows: np.ndarray) -> np.ndarray:
        lengths = row_norms(rows, squared=True)[:, None]
        distances = np.hstack([rows, lengths, np.ones_like(lengths)]) @ centres
        # A root would magnify the rounding error of a row's distance to its copy.
        distances -= _ROUNDING
        return kernel(np.maximum(distances, 0, out=distances))

    gram = np.empty((len(points), len(points)), dtype=np.float32)
    for batch in gen_batches(len(points), _BATCH_ROWS):
        np.add(similarities(points[batch]), 1, out=gram[batch])
    dual_coef = _cholesky_solver(gram, penalty / weights)(targets.astype(np.float32))

    def predict(rows: np.ndarray) -> np.ndarray:
        batches = gen_batches(len(rows), _BATCH_ROWS)
        scores = np.vstack([similarities(rows[batch]) @ dual_coef for batch in batches])
        return scores + dual_coef.sum(axis=0)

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
