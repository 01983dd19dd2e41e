"""Placing a domain's columns in label space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skhet._constants import WORD_VECTORS_LENGTH
from skhet._exceptions import warn
from skhet.data._column_names import name_positions
from skhet.data._embeddings import embed_phrases
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._text import NGRAM_PREFIX

_LOW_COVERAGE = 0.01


@dataclass(frozen=True)
class ColumnVectors:
    """The columns of Features that have a vector, and those vectors."""

    columns: np.ndarray
    vectors: np.ndarray
    coverage: float  # the share of the rows' squared length that they hold
    are_words: bool

    def mean_vector(self, features: Features) -> LinearMap:
        """Return the map from rows to their words' mean vector, which ties synonyms."""
        zeros = np.zeros(self.vectors.shape[1])
        means = LinearMap(self.columns, self.vectors, zeros)(features).astype(float)
        known = features.squares()[self.columns].sum() / len(features)
        variance = means.var(axis=0).sum()
        factor = np.sqrt(known * self.coverage / variance) if variance > 1e-18 else 0
        factor = float(WORD_VECTORS_LENGTH * factor)
        return LinearMap(
            self.columns, factor * self.vectors, -factor * means.mean(axis=0)
        )


def is_identity(feature_embeddings: Any) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


def embed_columns(
    features: Features,
    featurizer: Featurizer,
    column_names: Any,
    embeddings: Any,
    feature_embeddings: Any,
) -> ColumnVectors | None:
    """Follow the `feature_embeddings` parameter. Return None if it places no column."""
    columns = featurizer.columns[: featurizer.n_vectorized]
    energy = features.squares()[columns]
    if is_identity(feature_embeddings):
        return ColumnVectors(columns, np.eye(len(columns)), 1.0, False)
    if not isinstance(feature_embeddings, str):
        vectors = check_array(feature_embeddings, dtype=np.float32)
        if len(vectors) != len(columns):
            raise ValueError(
                f"feature_embeddings has shape {vectors.shape}, but needs a row for "
                f"each of the {len(columns)} columns."
            )
        positions = np.flatnonzero(vectors.any(axis=1))
        vectors = vectors[positions]
    elif embeddings is None or not (named := name_positions(column_names)):
        return None
    else:
        names = [name for name in named if not name.startswith(NGRAM_PREFIX)]
        # Character n-grams could never have a word's vector.
        energy[[i for name in named.keys() - names for i in named[name]]] = 0
        known, vectors = embed_phrases(embeddings, names)
        groups = [named[names[i]] for i in known]
        positions = np.array([i for group in groups for i in group], dtype=int)
        vectors = np.repeat(vectors, [len(group) for group in groups], axis=0)
    covered = float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0
    if covered < _LOW_COVERAGE:
        warn(
            f"label_embeddings covers almost none of the columns ({len(positions)} "
            f"of {len(columns)}), so the label names add little. Use vectors in the "
            "language of the columns, or set feature_embeddings=None."
        )
    if covered == 0:
        return None
    values = features.select(columns[positions])
    are_words = sparse.issparse(values) or (
        featurizer.vectorizer is not None and values.min() >= 0
    )
    if are_words and len(positions) > 1:
        vectors = centre_vectors(vectors, np.asarray(abs(values).sum(axis=0)).ravel())
    vectors = vectors.astype(np.float32)
    return ColumnVectors(columns[positions], vectors, covered, are_words)


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))
