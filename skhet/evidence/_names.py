"""Evidence from names: columns vote for the classes whose vectors they lie near."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skhet.data._rows import Matrix

_SHARPNESS = 1.5


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))


def name_votes(
    column_vectors: np.ndarray, label_vectors: np.ndarray, *, are_words: bool
) -> np.ndarray:
    """Return each column's vote for each class, of shape (n_columns, n_classes)."""
    votes = column_vectors @ centre_vectors(label_vectors).T
    if are_words:
        # Most words are about no class; their small similarities are noise.
        votes = np.maximum(votes, 0) ** _SHARPNESS
    return votes - votes.mean(axis=1, keepdims=True)


def column_energy(columns: Matrix) -> np.ndarray:
    """Return each column's sum of squares."""
    squares = columns.power(2) if sparse.issparse(columns) else columns**2
    return np.asarray(squares.sum(axis=0), dtype=float).ravel()


def coverage(columns: Matrix, positions: np.ndarray) -> float:
    """Return the share of the rows' squared length that lies in these columns."""
    energy = column_energy(columns)
    return float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0


def coverage_trust(covered: float, *, smoothed: bool) -> float:
    """Turn coverage into a factor between 0 and 1.

    A few known words a row are enough once its neighbours' words are averaged in.
    """
    return min(1.0, np.sqrt(covered / 0.2) if smoothed else covered / 0.4)
