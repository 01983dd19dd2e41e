"""Latent semantic analysis: the main directions of sparse rows."""

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import svd_flip

from skhet._threads import sparse_product
from skhet.data._rows import Matrix
from skhet.reading._features import unit_rows

_N_POWER_STEPS = 5
_N_SPARE_DIRECTIONS = 10


def lsa_basis(columns: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors of the rows at unit length."""
    columns = canonical_csr(columns)
    if columns.nnz == 0:
        return np.zeros((columns.shape[1], 1), dtype=np.float32)
    columns = unit_rows(columns[np.diff(columns.indptr) > 0])
    n_components = min(n_components, *columns.shape)
    if columns.shape[0] < columns.shape[1]:
        right, strengths, left = _leading_singular_vectors(columns.T, n_components)
    else:
        left, strengths, right = _leading_singular_vectors(columns, n_components)
    _, basis = svd_flip(left, right.T)
    return np.ascontiguousarray(basis[strengths >= 1e-4 * strengths[0]].T)


def _leading_singular_vectors(
    tall: sparse.spmatrix, n_components: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the left vectors, the values and the right vectors, by a randomized SVD.

    Unlike scikit-learn's, it multiplies on several cores, and between the steps it
    normalises only the shorter vectors. See Halko, Martinsson and Tropp, 2011.
    """
    # A fixed seed lets `memory` serve estimators with any random_state.
    shape = (tall.shape[1], n_components + _N_SPARE_DIRECTIONS)
    directions = np.random.RandomState(0).normal(size=shape).astype(np.float32)
    for _ in range(_N_POWER_STEPS):
        directions = sparse_product(tall.T, sparse_product(tall, directions))
        directions, _ = linalg.lu(directions, permute_l=True, check_finite=False)
    image = sparse_product(tall, directions)
    span, _ = linalg.qr(image, mode="economic", overwrite_a=True, check_finite=False)
    right, strengths, rotation = linalg.svd(
        sparse_product(tall.T, span), full_matrices=False, check_finite=False
    )
    left = span @ rotation[:n_components].T
    return left, strengths[:n_components], right[:, :n_components]


def canonical_csr(matrix: Matrix) -> sparse.csr_matrix:
    """Return a float32 copy with sorted indices and no stored zero."""
    matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
