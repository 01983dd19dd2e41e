"""Placing a domain's columns in label space."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skhet.data._embeddings import embed_phrases
from skhet.data._rows import Matrix
from skhet.preparation._columns import ColumnMap, centred_map
from skhet.preparation._features import FeatureMap

_WORD_BLOCK_LENGTH = 0.7
_LOW_COVERAGE = 0.01


@dataclass(frozen=True)
class ColumnVectors:
    """The columns that have a vector, and those vectors."""

    positions: np.ndarray
    vectors: np.ndarray
    coverage: float  # the share of the rows' squared length that they hold
    are_words: bool


def is_identity(feature_embeddings: Any) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


def embed_columns(
    columns: Matrix,
    named_columns: dict[str, int],
    feature_map: FeatureMap,
    embeddings: Any,
    feature_embeddings: Any,
) -> ColumnVectors | None:
    """Follow the `feature_embeddings` parameter. Return None if it places no column."""
    n_columns = columns.shape[1]
    if is_identity(feature_embeddings):
        return ColumnVectors(np.arange(n_columns), np.eye(n_columns), 1.0, False)
    if not isinstance(feature_embeddings, str):
        vectors = check_array(feature_embeddings, dtype=np.float32)
        positions = np.flatnonzero(vectors.any(axis=1))
        vectors = vectors[positions]
    elif embeddings is None or not named_columns:
        return None
    else:
        known, vectors = embed_phrases(embeddings, list(named_columns))
        positions = np.array(list(named_columns.values()))[known]
    covered = coverage(columns, positions)
    if covered < _LOW_COVERAGE:
        warnings.warn(
            f"label_embeddings covers almost none of the columns ({len(positions)} "
            f"of {n_columns}), so the label names add little. Use vectors in the "
            "language of the columns, or set feature_embeddings=None.",
            stacklevel=2,
        )
    if covered == 0:
        return None
    are_words = feature_map.is_sparse or (
        feature_map.vectorizer is not None and columns.min() >= 0
    )
    if are_words and len(positions) > 1:
        use = np.asarray(abs(columns).sum(axis=0)).ravel()[positions]
        vectors = centre_vectors(vectors, use)
    return ColumnVectors(positions, vectors.astype(np.float32), covered, are_words)


def mean_word_vectors(columns: Matrix, words: ColumnVectors) -> ColumnMap:
    """Return the map from rows to their words' mean vector, which ties synonyms."""
    centred = centred_map(columns, words.positions, words.vectors)
    return centred * (_WORD_BLOCK_LENGTH * words.coverage)


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))


def coverage(columns: Matrix, positions: np.ndarray) -> float:
    """Return the share of the rows' squared length that lies in these columns."""
    squares = columns.power(2) if sparse.issparse(columns) else columns**2
    energy = np.asarray(squares.sum(axis=0), dtype=float).ravel()
    return float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0
