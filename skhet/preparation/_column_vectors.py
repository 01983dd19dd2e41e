"""Placing a domain's columns in label space."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skhet.data._embeddings import embed_phrases
from skhet.preparation._columns import ColumnMap, centred_map
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix
from skhet.preparation._text import NGRAM_PREFIX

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
    columns: MixedMatrix,
    named_columns: dict[str, list[int]],
    feature_map: FeatureMap,
    embeddings: Any,
    feature_embeddings: Any,
) -> ColumnVectors | None:
    """Follow the `feature_embeddings` parameter. Return None if it places no column."""
    energy = columns.squares()
    # Character n-grams and the encoder's dimensions could never have a word's vector.
    energy[feature_map.n_vectorized :] = 0
    if is_identity(feature_embeddings):
        n_columns = feature_map.n_vectorized
        return ColumnVectors(np.arange(n_columns), np.eye(n_columns), 1.0, False)
    if not isinstance(feature_embeddings, str):
        vectors = check_array(feature_embeddings, dtype=np.float32)
        positions = np.flatnonzero(vectors.any(axis=1))
        vectors = vectors[positions]
    elif embeddings is None or not named_columns:
        return None
    else:
        names = [name for name in named_columns if not name.startswith(NGRAM_PREFIX)]
        ngrams = named_columns.keys() - names
        energy[[i for name in ngrams for i in named_columns[name]]] = 0
        known, vectors = embed_phrases(embeddings, names)
        groups = [named_columns[names[i]] for i in known]
        positions = np.array([i for group in groups for i in group], dtype=int)
        vectors = np.repeat(vectors, [len(group) for group in groups], axis=0)
    covered = float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0
    if covered < _LOW_COVERAGE:
        warnings.warn(
            f"label_embeddings covers almost none of the columns ({len(positions)} "
            f"of {columns.shape[1]}), so the label names add little. Use vectors in "
            "the language of the columns, or set feature_embeddings=None.",
            stacklevel=2,
        )
    if covered == 0:
        return None
    known_columns = columns.select(positions).joined()
    are_words = sparse.issparse(known_columns) or (
        feature_map.vectorizer is not None and known_columns.min() >= 0
    )
    if are_words and len(positions) > 1:
        use = np.asarray(abs(known_columns).sum(axis=0)).ravel()
        vectors = centre_vectors(vectors, use)
    return ColumnVectors(positions, vectors.astype(np.float32), covered, are_words)


def mean_word_vectors(columns: MixedMatrix, words: ColumnVectors) -> ColumnMap:
    """Return the map from rows to their words' mean vector, which ties synonyms."""
    centred = centred_map(columns, words.positions, words.vectors)
    known = columns.squares()[words.positions].sum() / columns.shape[0]
    return centred * (_WORD_BLOCK_LENGTH * np.sqrt(known * words.coverage))


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))
