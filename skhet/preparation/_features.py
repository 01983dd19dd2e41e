"""One domain's way from rows to features: vectorizer, scaling and LSA."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd, row_norms

from skhet.data._rows import Matrix, as_matrix, fit_vectorizer, output_names

# Statistics of the rows, and the neighbour graph, are taken on at most this many.
MAX_SAMPLE_ROWS = 20_000
DEFAULT_LSA_COMPONENTS = 200


@dataclass(frozen=True)
class FeatureMap:
    """The fitted steps. *Columns* still have their names; *features* may not."""

    vectorizer: Any
    is_sparse: bool
    unit_rows: bool
    offset: np.ndarray  # zero for sparse columns
    scale: np.ndarray
    lsa_basis: np.ndarray | None  # (n_columns, n_components), for sparse columns
    keeps_columns: bool

    def columns(self, matrix: Matrix) -> Matrix:
        """Scale the vectorizer's output, in one format however it was stored."""
        if self.is_sparse:
            columns = _canonical_csr(matrix)
            columns.data /= self.scale[columns.indices]
        else:
            dense = matrix.toarray() if sparse.issparse(matrix) else matrix
            columns = (np.ascontiguousarray(dense) - self.offset) / self.scale
        return normalize(columns, copy=False) if self.unit_rows else columns

    def dense_features(self, columns: Matrix) -> np.ndarray:
        """Reduce sparse columns to unit-length LSA features."""
        if self.lsa_basis is None:
            return columns
        return normalize((columns @ self.lsa_basis).astype(float))

    def features(self, columns: Matrix) -> Matrix:
        """Return the x of Eq. 1."""
        return columns if self.keeps_columns else self.dense_features(columns)


def fit_feature_map(
    rows: Any,
    vectorizer: Any,
    *,
    lsa_components: int | None,
    scale: str | bool,
    is_embedding: bool,
    name: str,
) -> tuple[FeatureMap, Matrix, np.ndarray | None]:
    """Fit the steps.

    Returns
    -------
    feature_map : FeatureMap
    matrix : the rows after the vectorizer, before scaling
    names : the vectorizer's column names, or None
    """
    if vectorizer is None:
        matrix, names = as_matrix(rows, name), None
    else:
        vectorizer, matrix = fit_vectorizer(vectorizer, rows, name)
        names = output_names(vectorizer)
    n_components = lsa_components or DEFAULT_LSA_COMPONENTS
    n_columns = matrix.shape[1]
    is_sparse = not is_embedding and n_columns > n_components and _mostly_zero(matrix)
    offset, scales, basis = np.zeros(n_columns), np.ones(n_columns), None
    sample = matrix[sample_rows(matrix.shape[0])]
    if is_sparse:
        if scale:
            scales = _damp_dense_columns(_canonical_csr(sample))
        unreduced = FeatureMap(None, True, True, offset, scales, None, True)
        basis = lsa_basis(unreduced.columns(matrix), n_components)
    else:
        sample = sample.toarray() if sparse.issparse(sample) else sample
        sample = np.ascontiguousarray(sample, dtype=float)
        if (not is_embedding and has_mixed_units(sample)) if scale == "auto" else scale:
            scaler = StandardScaler().fit(sample)
            offset, scales = scaler.mean_, scaler.scale_
    feature_map = FeatureMap(
        vectorizer=vectorizer,
        is_sparse=is_sparse,
        unit_rows=is_sparse or is_embedding,
        offset=offset,
        scale=scales,
        lsa_basis=basis,
        keeps_columns=lsa_components is None,
    )
    return feature_map, matrix, names


def sample_rows(n_rows: int) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    if n_rows <= MAX_SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:MAX_SAMPLE_ROWS])


def lsa_basis(columns: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors, as columns."""
    # A fixed seed lets `memory` serve estimators with any random_state.
    _, strengths, basis = randomized_svd(
        columns, min(n_components, *columns.shape), n_iter=5, random_state=0
    )
    return np.ascontiguousarray(basis[strengths >= 1e-4 * strengths[0]].T)


def lsa_inflation(columns: Matrix, basis: np.ndarray, n_rows: int) -> float:
    """Return how much more than `columns` a new row is stretched to unit length.

    Part of a fitted row's coordinate is there because the basis was fitted to that
    very row: a share of 1 / s**2, for the singular value s. New rows lack that part.
    """
    coordinates = columns @ basis
    squared_strengths = n_rows * np.mean(coordinates**2, axis=0)
    as_if_new = coordinates * (1 - 1 / np.maximum(squared_strengths, 0.5))
    fitted, new = row_norms(coordinates).mean(), row_norms(as_if_new).mean()
    return float(fitted / max(new, 0.1 * fitted)) if fitted else 1.0


def has_mixed_units(table: np.ndarray) -> bool:
    """Tell whether the widest column would drown many of the others."""
    ranges = np.ptp(table, axis=0)
    ranges = ranges[ranges > 0]
    if ranges.size == 0:
        return False
    # A low quantile, not the minimum: border pixels and dead units are not units.
    narrow = np.quantile(ranges, 0.2, method="lower")
    # LSA of tf-idf is uneven by nature, but stays inside the unit ball.
    allowed = 30 if row_norms(table).max() <= 1.001 else 5
    return bool(ranges.max() > allowed * narrow)


def _damp_dense_columns(matrix: Matrix) -> np.ndarray:
    """Return scales that stop a price beside a text from drowning its words."""
    n_rows, n_columns = matrix.shape
    is_dense = 2 * np.bincount(matrix.indices, minlength=n_columns) > n_rows
    energy = np.bincount(matrix.indices, matrix.data.astype(float) ** 2, n_columns)
    scales = np.ones(n_columns)
    if is_dense.any() and energy[~is_dense].any():
        allowed = energy[~is_dense].sum() / is_dense.sum()
        scales[is_dense] = np.sqrt(np.maximum(energy[is_dense] / allowed, 1))
    return scales


def _mostly_zero(matrix: Matrix) -> bool:
    # The values decide, not the container, so that sparse and dense input agree.
    values = matrix.data if sparse.issparse(matrix) else matrix
    return bool(2 * np.count_nonzero(values) < matrix.shape[0] * matrix.shape[1])


def _canonical_csr(matrix: Matrix) -> Matrix:
    matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
