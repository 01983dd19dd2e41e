"""A matrix of sparse columns beside dense ones, such as words beside an embedding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from skhet.data._rows import Matrix


@dataclass(frozen=True)
class MixedMatrix:
    """Each part keeps its own format, as dense columns in CSR multiply slowly."""

    sparse: Any  # CSR
    dense: np.ndarray
    is_dense: np.ndarray  # for each column, which part holds it

    @classmethod
    def of(cls, matrix: Matrix, is_dense: np.ndarray | None = None) -> Self:
        """Copy `matrix`, to the same result however it was stored."""
        if is_dense is None:
            is_dense = np.full(matrix.shape[1], not sparse.issparse(matrix))
        dense = matrix if is_dense.all() else matrix[:, is_dense]
        dense = dense.toarray() if sparse.issparse(dense) else dense
        rest = matrix[:, ~is_dense] if is_dense.any() else matrix
        return cls(canonical_csr(rest), np.array(dense, order="C"), is_dense)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.is_dense)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.sparse[rows], self.dense[rows], self.is_dense)

    def select(self, positions: np.ndarray) -> Self:
        """Return these columns, in this order."""
        is_dense = self.is_dense[positions]
        within = places_in_parts(self.is_dense)[positions]
        return type(self)(
            _columns(self.sparse, within[~is_dense]),
            _columns(self.dense, within[is_dense]),
            is_dense,
        )

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        if self.is_dense.all():
            return self.dense @ coef
        return self.sparse @ coef[~self.is_dense] + self.dense @ coef[self.is_dense]

    def squares(self) -> np.ndarray:
        """Return the sum of squares of each column."""
        rest, sums = self.sparse, np.zeros(self.shape[1])
        sums[~self.is_dense] = np.bincount(rest.indices, rest.data**2, rest.shape[1])
        sums[self.is_dense] = np.einsum("ij,ij->j", self.dense, self.dense, dtype=float)
        return sums

    def joined(self) -> Matrix:
        """Return one ndarray, or one CSR matrix if any column is sparse."""
        if self.is_dense.all():
            return self.dense
        both = sparse.hstack([self.sparse, sparse.csr_matrix(self.dense)], format="csr")
        order = places_in_parts(self.is_dense) + self.is_dense * self.sparse.shape[1]
        return _columns(both, order)


def places_in_parts(is_dense: np.ndarray) -> np.ndarray:
    """Return each column's position within the part that holds it."""
    return np.where(is_dense, np.cumsum(is_dense), np.cumsum(~is_dense)) - 1


def _columns(part: Matrix, positions: np.ndarray) -> Matrix:
    is_whole = np.array_equal(positions, np.arange(part.shape[1]))
    return part if is_whole else part[:, positions]


def canonical_csr(matrix: Matrix) -> Any:
    """Return a float32 copy with sorted indices and no stored zero."""
    matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def stack_rows(parts: list[Matrix]) -> Matrix:
    """Join batches of rows; the result is sparse if any batch is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    return np.vstack(parts)


def side_by_side(blocks: list[Matrix]) -> Matrix:
    """Join blocks of columns; the result is sparse if the first block is."""
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.hstack([sparse.csr_matrix(b) for b in blocks], format="csr")
    return np.hstack(blocks)
