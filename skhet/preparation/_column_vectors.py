"""Placing the target's columns in label space, by `feature_embeddings`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skhet._constants import WORD_VECTORS_LENGTH
from skhet._exceptions import warn
from skhet.columns._terms import NGRAM_PREFIX
from skhet.data._embeddings import embed_phrases, resolve_embeddings
from skhet.data._names import name_positions
from skhet.reading._features import Features, LinearMap
from skhet.reading._featurizer import Reading

_LOW_COVERAGE = 0.01


@dataclass(frozen=True)
class ColumnVectors:
    """The columns of Features that have a vector, and those vectors."""

    columns: np.ndarray
    vectors: np.ndarray
    coverage: float  # the share of the rows' squared length that they hold
    are_words: bool


def is_identity(feature_embeddings: object) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))


def embed_columns(
    target: Reading,
    sample: Features,
    feature_embeddings: object,
    label_embeddings: object,
) -> ColumnVectors | None:
    """Return the vectors of the target's columns, or None if no column has one."""
    columns = target.featurizer.named_columns
    if is_identity(feature_embeddings):
        return ColumnVectors(columns, np.eye(len(columns)), 1.0, are_words=False)
    energy = sample.squares()[columns]
    if isinstance(feature_embeddings, str):
        embeddings = resolve_embeddings(label_embeddings)
        named = {} if embeddings is None else name_positions(target.column_names)
        if not named:
            return None
        # Character n-grams could never have a word's vector.
        for name in [name for name in named if name.startswith(NGRAM_PREFIX)]:
            energy[named.pop(name)] = 0
        positions, vectors = _vectors_of_names(named, embeddings)
    else:
        positions, vectors = _given_vectors(feature_embeddings, len(columns))
    coverage = float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0
    if coverage < _LOW_COVERAGE:
        warn(
            f"label_embeddings covers almost none of the columns ({len(positions)} "
            f"of {len(columns)}), so the label names add little. Use vectors in the "
            "language of the columns.",
            in_python="Or set feature_embeddings=None.",
        )
    if coverage == 0:
        return None
    values = sample.select(columns[positions])
    is_vectorized = target.featurizer.reader.vectorizer is not None
    are_words = sparse.issparse(values) or (is_vectorized and values.min() >= 0)
    if are_words and len(positions) > 1:
        vectors = centre_vectors(vectors, np.ravel(abs(values).sum(axis=0)))
    vectors = vectors.astype(np.float32)
    return ColumnVectors(columns[positions], vectors, coverage, are_words)


def _vectors_of_names(
    named: dict[str, list[int]], embeddings: object
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns whose names have a vector, and those vectors."""
    names = list(named)
    known, vectors = embed_phrases(embeddings, names)
    groups = [named[names[i]] for i in known]
    positions = np.array([i for group in groups for i in group], dtype=int)
    return positions, np.repeat(vectors, [len(group) for group in groups], axis=0)


def _given_vectors(matrix: object, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns whose row of `matrix` is not zero, and those rows."""
    vectors = check_array(matrix, dtype=np.float32)
    if len(vectors) != n_columns:
        raise ValueError(
            f"feature_embeddings has shape {vectors.shape}, but needs a row for each "
            f"of the {n_columns} columns."
        )
    positions = np.flatnonzero(vectors.any(axis=1))
    return positions, vectors[positions]


def with_mean_word_vector(
    target: Reading, sample: Features, words: ColumnVectors
) -> Reading:
    """Append each text's mean word vector, centred and scaled to suit its words."""
    zeros = np.zeros(words.vectors.shape[1])
    means = LinearMap(words.columns, words.vectors, zeros)(sample).astype(float)
    energy = sample.squares()[words.columns].sum() / len(sample) * words.coverage
    variance = means.var(axis=0).sum()
    factor = 0.0
    if variance > 1e-18:
        factor = float(WORD_VECTORS_LENGTH * np.sqrt(energy / variance))
    mean = LinearMap(
        words.columns, factor * words.vectors, -factor * means.mean(axis=0)
    )
    return replace(
        target,
        featurizer=replace(target.featurizer, word_vectors=mean),
        features=target.features.beside(mean(target.features)).compact(),
    )
