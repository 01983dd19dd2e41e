"""Choosing the visible units, and putting rows in the form that they expect.

Every choice looks at the values and never at their container, so that a sparse
matrix and its dense copy train the same machine.
"""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import gen_batches

from skhet.data._rows import Matrix

# Longer rows would saturate the hidden units, and sampling costs a draw a word.
MAX_LENGTH = 300
_SPARSE_BELOW_DENSITY = 0.1


def canonical(X: Matrix) -> Matrix:
    """Return dense `X` as it is, and sparse `X` as a copy with no redundant entry."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def count_nonzeros(X: Matrix) -> np.ndarray:
    """Return the number of non-zeros in each column of a `canonical` matrix."""
    if sparse.issparse(X):
        return np.bincount(X.indices, minlength=X.shape[1])
    return np.count_nonzero(X, axis=0)


def choose_units(X: Matrix) -> str:
    """Resolve ``visible="auto"``."""
    values = X.data if sparse.issparse(X) else X
    if values.min(initial=0) < 0:
        return "gaussian"
    filled = count_nonzeros(X) / X.shape[0]
    if np.array_equal(values, np.rint(values)):
        if values.max(initial=0) <= 1:
            return "bernoulli"
        # Ages and prices are whole numbers too, but they never reach zero.
        if np.median(filled) < 1:
            return "counts"
    return "counts" if filled.mean() < 0.5 else "gaussian"


def check_values(X: Matrix, units: str) -> None:
    """Refuse values that `units` cannot take."""
    if units == "gaussian":
        return
    values = X.data if sparse.issparse(X) else X
    lowest, highest = values.min(initial=0), values.max(initial=0)
    if lowest < 0:
        raise ValueError(
            f"Negative values in data (down to {lowest:g}) do not fit {units!r} "
            "visible units. Fit with visible='gaussian'."
        )
    # The slack is for the rounding of MinMaxScaler.
    if units == "bernoulli" and highest > 1 + 1e-6:
        raise ValueError(
            f"'bernoulli' visible units take values from 0 to 1, but the data reaches "
            f"{highest:g}. Scale it to that range, or fit with visible='counts' or "
            "visible='gaussian'."
        )


def column_moments(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean, and its standard deviation or 1 if it is constant."""
    scaler = StandardScaler(with_mean=False)
    for batch in gen_batches(X.shape[0], 10_000):
        scaler.partial_fit(X[batch].astype(np.float64))
    return scaler.mean_, scaler.scale_


def commonest_columns(X: Matrix, limit: int | None) -> np.ndarray:
    """Return the sorted positions of the `limit` columns with the most non-zeros."""
    if limit is None or X.shape[1] <= limit:
        return np.arange(X.shape[1])
    # float32, so that rounding does not break ties.
    spread = column_moments(X)[1].astype(np.float32)
    return np.sort(np.lexsort((-spread, -count_nonzeros(X)))[:limit])


def is_mostly_zeros(X: Matrix) -> bool:
    """Tell whether sparse products are the faster ones for `X`."""
    return bool(count_nonzeros(X).mean() < _SPARSE_BELOW_DENSITY * X.shape[0])


def as_word_counts(X: Matrix) -> sparse.csr_array:
    """Scale each row to sum to a whole number of words, at most `MAX_LENGTH`.

    Counts stay as they are. A tf-idf row, whose sum says nothing of its length, gets
    its number of distinct words.
    """
    X = sparse.csr_array(X, dtype=np.float64)
    n_distinct = np.diff(X.indptr)
    lengths = np.rint(np.maximum(X.sum(axis=1), n_distinct)).clip(max=MAX_LENGTH)
    X = normalize(X, norm="l1")
    X.data *= np.repeat(lengths, n_distinct)
    return X.astype(np.float32)


def dense(X: Matrix) -> np.ndarray:
    """Return one batch as a C-ordered array."""
    return X.toarray() if sparse.issparse(X) else np.ascontiguousarray(X)
