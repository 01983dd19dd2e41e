"""The design matrix of the linear models: sparse columns beside dense features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Design:
    """The float32 matrix ``[sparse - sparse_centre, dense]``, which is never formed."""

    sparse: Any  # CSR
    sparse_centre: np.ndarray
    dense: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.sparse.shape[1] + self.dense.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.sparse[rows], self.sparse_centre, self.dense[rows])

    def select(self, mask: np.ndarray) -> Self:
        """Return the columns at which `mask` is true."""
        first, second = np.split(mask, [self.sparse.shape[1]])
        centre = self.sparse_centre[first]
        return type(self)(self.sparse[:, first], centre, self.dense[:, second])

    def averaged(self, mixing: Any) -> Self:
        """Return ``mixing @ self``, for CSR `mixing` whose rows each sum to 1."""
        return type(self)(mixing @ self.sparse, self.sparse_centre, mixing @ self.dense)

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        first, second = np.split(coef.astype(np.float32), [self.sparse.shape[1]])
        product = self.dense @ second
        if len(first):
            product += self.sparse @ first - self.sparse_centre @ first
        return product

    def transposed_product(self, values: np.ndarray) -> np.ndarray:
        """Return ``self.T @ values``."""
        values = values.astype(np.float32, copy=False)
        first = self.sparse.T @ values
        first -= np.outer(self.sparse_centre, values.sum(axis=0))
        return np.vstack([first, self.dense.T @ values])

    def gram(self) -> np.ndarray:
        """Return ``self @ self.T``."""
        centre = self.sparse_centre
        shift = self.sparse @ centre - centre @ centre / 2
        gram = (self.sparse @ self.sparse.T).toarray() + self.dense @ self.dense.T
        return gram - shift - shift[:, None]
