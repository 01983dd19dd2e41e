"""Latent semantic analysis: the main directions of sparse rows."""

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import svd_flip

from skhet._threads import sparse_product
from skhet.data._rows import Matrix
from skhet.reading._features import unit_rows

_N_POWER_STEPS = 5
_N_SPARE_DIRECTIONS = 10


def lsa_basis(matrix: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors of the rows at unit length.

    They are the result's columns. Those with a negligible singular value are left out.
    """
    matrix = canonical_csr(matrix)
    if matrix.nnz == 0:
        return np.zeros((matrix.shape[1], 1), dtype=np.float32)
    rows = unit_rows(matrix[np.diff(matrix.indptr) > 0])
    n_components = min(n_components, *rows.shape)
    if rows.shape[0] < rows.shape[1]:
        right, singular_values, left = _leading_singular_vectors(rows.T, n_components)
    else:
        left, singular_values, right = _leading_singular_vectors(rows, n_components)
    _, basis = svd_flip(left, right.T)
    return np.ascontiguousarray(basis[singular_values >= 1e-4 * singular_values[0]].T)


def _leading_singular_vectors(
    tall: sparse.spmatrix, n_components: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the left vectors, the values and the right vectors, by a randomized SVD.

    Unlike scikit-learn's, it multiplies on several cores, and between the steps it
    normalises only the shorter vectors. See Halko, Martinsson and Tropp, 2011.
    """
    shape = (tall.shape[1], n_components + _N_SPARE_DIRECTIONS)
    # A fixed seed lets `memory` serve estimators with any random_state.
    directions = np.random.RandomState(0).normal(size=shape).astype(np.float32)
    for _ in range(_N_POWER_STEPS):
        directions = sparse_product(tall.T, sparse_product(tall, directions))
        directions, _ = linalg.lu(directions, permute_l=True, check_finite=False)
    image = sparse_product(tall, directions)
    span, _ = linalg.qr(image, mode="economic", overwrite_a=True, check_finite=False)
    right, singular_values, rotation = linalg.svd(
        sparse_product(tall.T, span), full_matrices=False, check_finite=False
    )
    left = span @ rotation[:n_components].T
    return left, singular_values[:n_components], right[:, :n_components]


def canonical_csr(matrix: Matrix) -> sparse.csr_matrix:
    """Return a float32 copy with sorted indices and no stored zero."""
    matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
