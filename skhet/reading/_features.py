"""Features: rows as sparse columns beside dense ones, and linear maps of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from skhet._records import saved_as
from skhet._threads import sparse_product
from skhet.data._rows import Matrix


@dataclass(frozen=True)
class Features:
    """The matrix ``[sparse, dense]``.

    Each part keeps its own format, as dense columns in CSR multiply slowly.
    """

    sparse: sparse.csr_matrix
    dense: np.ndarray

    @classmethod
    def of_dense(cls, dense: np.ndarray) -> Self:
        """Return rows that have no sparse column."""
        return cls(sparse.csr_matrix((len(dense), 0), dtype=np.float32), dense)

    @classmethod
    def stack(cls, parts: list[Self]) -> Self:
        """Join batches of rows."""
        words = sparse.vstack([part.sparse for part in parts], format="csr")
        return cls(words, np.vstack([part.dense for part in parts]))

    def beside(self, columns: np.ndarray) -> Self:
        """Return the rows with more dense columns."""
        if not columns.size:
            return self
        return type(self)(self.sparse, np.hstack([self.dense, columns]))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def n_sparse(self) -> int:
        return self.sparse.shape[1]

    @property
    def n_columns(self) -> int:
        return self.n_sparse + self.dense.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.sparse[rows], self.dense[rows])

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        product = self.dense @ coef[self.n_sparse :]
        if self.n_sparse:
            product += sparse_product(self.sparse, coef[: self.n_sparse])
        return product

    def transposed_product(self, values: np.ndarray) -> np.ndarray:
        """Return ``self.T @ values``."""
        of_sparse = sparse_product(self.sparse.T, values)
        return np.vstack([of_sparse, self.dense.T @ values])

    def mixed(self, mixing: sparse.csr_matrix) -> Self:
        """Return ``mixing @ self``."""
        if not self.n_sparse:
            return self.of_dense(mixing @ self.dense)
        return type(self)(mixing @ self.sparse, mixing @ self.dense)

    def select(self, columns: np.ndarray) -> Matrix:
        """Return these columns in this order, as CSR if any of them is sparse."""
        if (columns >= self.n_sparse).all():
            return self.dense[:, columns - self.n_sparse]
        if (columns < self.n_sparse).all():
            return take_columns(self.sparse, columns)
        return sparse.hstack([self.sparse, self.dense], format="csr")[:, columns]

    def squares(self) -> np.ndarray:
        """Return the sum of squares of each column."""
        entries = self.sparse
        of_sparse = np.bincount(entries.indices, entries.data**2, self.n_sparse)
        return np.append(of_sparse, np.einsum("ij,ij->j", self.dense, self.dense))

    def compact(self) -> Self:
        """Return the rows in single precision, which is enough for training."""
        return type(self)(self.sparse, self.dense.astype(np.float32, copy=False))


@saved_as("linear map", "columns", "coef", "intercept")
@dataclass(frozen=True)
class LinearMap:
    """An affine function of some columns of Features."""

    columns: np.ndarray
    coef: np.ndarray  # (len(columns), n_outputs)
    intercept: np.ndarray

    def __call__(self, features: Features) -> np.ndarray:
        is_sparse = self.columns < features.n_sparse
        outputs = np.zeros((len(features), len(self.intercept)), features.dense.dtype)
        for part in filter(np.any, (is_sparse, ~is_sparse)):
            coef = self.coef if part.all() else self.coef[part]
            outputs += features.select(self.columns[part]) @ coef
        outputs += self.intercept
        return outputs

    def __matmul__(self, matrix: np.ndarray) -> "LinearMap":
        return LinearMap(self.columns, self.coef @ matrix, self.intercept @ matrix)

    def centred(self, features: Features) -> "LinearMap":
        """Return the map whose outputs have a mean of 0 on these rows."""
        shift = self(features).mean(axis=0)
        return LinearMap(self.columns, self.coef, self.intercept - shift)


def take_columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Return ``matrix[:, columns]``. A run of sparse columns is faster as a slice."""
    if sparse.issparse(matrix) and columns.size and (np.diff(columns) == 1).all():
        return matrix[:, columns[0] : columns[-1] + 1]
    return matrix[:, columns]


def unit_rows(matrix: Matrix) -> Matrix:
    """Scale the rows to length 1 in place, without the slow checks of `normalize`."""
    if sparse.issparse(matrix):
        inplace_csr_row_normalize_l2(matrix)
    else:
        norms = row_norms(matrix)[:, None]
        matrix /= np.where(norms < 10 * np.finfo(norms.dtype).eps, 1, norms)
    return matrix


def as_dense(matrix: Matrix) -> np.ndarray:
    """Return a float64 copy, the same however `matrix` was stored."""
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    return np.array(matrix, dtype=float, order="C")
