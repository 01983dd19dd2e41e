"""Relevance feedback: a linear score for rows like the wanted ones."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.extmath import safe_sparse_dot

from skhet.data._rows import Matrix

# For each example, the weight that all wanted ones share, and that all others share.
# Most of the others were offered as near misses, so they must not push too hard.
_WANTED_WEIGHT, _OTHERS_WEIGHT = 0.2, 0.02
_KERNEL_ROWS = 300


class PoolStatistics(NamedTuple):
    """The pool's mean row, and for each block, how its centred rows compare."""

    centre: np.ndarray
    blocks: np.ndarray  # of each column
    variances: np.ndarray
    spreads: np.ndarray  # the standard deviation of the rows' dot products

    @classmethod
    def of(cls, X: Matrix, blocks: np.ndarray) -> Self:
        some, moments = X[:: -(-X.shape[0] // _KERNEL_ROWS)].astype(float), []
        for block in range(blocks.max() + 1):
            part = some[:, blocks == block]
            gram = safe_sparse_dot(part, part.T, dense_output=True)
            kernel = KernelCenterer().fit(gram).transform(gram)
            moments.append([np.diag(kernel).mean(), np.std(kernel)])
        variances, spreads = np.transpose(moments)
        spreads[spreads < 1e-9] = np.inf  # so that a constant block gets no weight
        return cls(_column_sums(X) / X.shape[0], blocks, variances, spreads)


def column_scales(wanted_rows: Matrix, pool: PoolStatistics) -> np.ndarray:
    """Weigh each block by how alike the wanted rows are in it, for a variance of 1.

    Likeness is measured against the block's spread. At equal variance, an embedding's
    few dimensions would outvote the words.
    """
    n, centre = wanted_rows.shape[0], pool.centre
    sums = _column_sums(wanted_rows)
    squares = _column_sums(sparse.csr_matrix(wanted_rows).power(2))
    # Over all pairs of different rows, the sum of the products of their centred values.
    products = (sums - n * centre) ** 2 - (squares - 2 * centre * sums + n * centre**2)
    likeness = np.bincount(pool.blocks, products).clip(0) / max(n * (n - 1), 1)
    weights = (likeness / pool.spreads + 1 / max(n, 1)) / pool.spreads
    return np.sqrt(weights / (weights @ pool.variances or 1.0))[pool.blocks]


def relevance_weights(
    examples: Matrix, wanted: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Return the ridge weights that score wanted examples 1, others -1, `centre` 0.

    The centre of the pool stands in for negative examples while there are none.
    """
    n_wanted, n_others = wanted.sum(), max((~wanted).sum(), 1)
    weights = np.where(wanted, _WANTED_WEIGHT / n_wanted, _OTHERS_WEIGHT / n_others)
    ridge = Ridge(solver="sparse_cg").fit(
        sparse.vstack([sparse.csr_matrix(examples), centre[None]], format="csr"),
        np.append(np.where(wanted, 1.0, -1.0), 0),
        sample_weight=np.append(len(wanted) * weights, 1),
    )
    return ridge.coef_


def _column_sums(X: Matrix) -> np.ndarray:
    return np.asarray(X.sum(axis=0, dtype=float)).ravel()
