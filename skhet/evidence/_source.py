"""Evidence from a source: its class profiles on the columns that both domains name."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

from skhet.data._column_names import pooling_matrix, shared_names
from skhet.data._folds import deal_folds
from skhet.data._rows import Matrix
from skhet.data._targets import Targets
from skhet.evidence._base import ZeroShotEvidence
from skhet.evidence._context import Context
from skhet.preparation._column_vectors import centre_vectors
from skhet.preparation._data import PreparedData, PreparedDomain

_WEIGHT = 1.5
_N_FOLDS = 5
# For a source with one row a class, such as a description of each.
_UNTESTED_SKILL = 0.25


class SourceEvidence(ZeroShotEvidence):
    """A source's classes, carried to the target's by the similarity of their labels."""

    kind = "source"
    requirement = "a source that shares named columns with X, and has related labels"

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Self]]:
        keys = context.labels.source_keys
        found = {key: cls._of_source(context, index) for index, key in enumerate(keys)}
        if unlinked := [describe_source(key) for key in keys if not found[key]]:
            context.data.once("warned of sources", lambda: _warn_of_no_pivots(unlinked))
        return found

    @classmethod
    def _of_source(cls, context: Context, index: int) -> list[Self]:
        data, labels = context.data, context.labels
        targets = labels.sources[index]
        pivots = data.once(
            ("pivot features", index, targets.codes.tobytes()),
            lambda: find_pivots(data, data.sources[index], targets),
        )
        if pivots is None:
            return []
        similarity = label_similarity(
            labels.source_vectors[index], labels.target_vectors
        )
        shared = data.sample_columns.select(pivots.positions).joined()
        votes = source_votes(shared, pivots.profiles, similarity)
        weight = _WEIGHT * source_trust(pivots.skill, similarity)
        return [cls(context, pivots.positions, votes, weight)]


def describe_source(key: str) -> str:
    """Return how messages refer to a source."""
    return key if key.startswith("source") else f"source {key!r}"


def _warn_of_no_pivots(sources: list[str]) -> None:
    warnings.warn(
        f"The target has no named column in common with the {' and the '.join(sources)}"
        ", so little can transfer. To keep the names, give the classifier the texts "
        "and a vectorizer= (not a vectorizer or SVD earlier in a Pipeline), or "
        "DataFrames, or set the Domain's feature_names.",
        stacklevel=2,
    )


@dataclass(frozen=True)
class PivotFeatures:
    """The target's columns that a source has too, and what the source says of them."""

    positions: np.ndarray
    profiles: np.ndarray  # (len(positions), n_source_classes)
    skill: float  # of the profiles, on the source's own labels


def find_pivots(
    data: PreparedData, source: PreparedDomain, targets: Targets
) -> PivotFeatures | None:
    """Match the columns by name. Return None if no name is shared."""
    names, ours, theirs = shared_names(data.target.column_names, source.column_names)
    if not names:
        return None
    positions = np.array([column for group in ours for column in group])
    (rows, codes), n_classes = targets.examples(), len(targets.classes)
    columns = source.columns(rows).joined()
    pooling = pooling_matrix(theirs, columns.shape[1])
    shared = columns @ pooling[:, np.repeat(range(len(ours)), list(map(len, ours)))]
    own = data.sample_columns.select(positions).joined()
    scales = np.ones(len(positions))
    if sparse.issparse(shared) or sparse.issparse(own):
        shared = sparse.csr_matrix(shared)
    else:
        shared, _ = standardise(shared)
        _, scales = standardise(own)
    profiles = class_profiles(shared, codes, n_classes) / scales[:, None]
    return PivotFeatures(positions, profiles, self_test(shared, codes, n_classes))


def class_profiles(shared: Matrix, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return what sets each class apart, of shape (n_shared_columns, n_classes).

    Sparse columns are taken for counts, and dense ones must be standardised.
    """
    membership = sparse.csr_matrix(
        (1 / np.bincount(codes)[codes], (np.arange(len(codes)), codes)),
        shape=(len(codes), n_classes),
    )
    means = (membership.T @ shared).T
    if sparse.issparse(means):
        # The root evens out the noise of frequent and rare words.
        means = (means.sign().multiply(abs(means).sqrt())).toarray()
    return normalize(means - means.mean(axis=1, keepdims=True), axis=0)


def standardise(shared: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return dense z-scores, which have no units, and the columns' scales."""
    scaler = StandardScaler()
    scores = scaler.fit_transform(
        shared.toarray() if sparse.issparse(shared) else shared
    )
    return np.asarray(scores), scaler.scale_


def self_test(shared: Matrix, codes: np.ndarray, n_classes: int) -> float:
    """Return how well the profiles predict the source's own held-out labels.

    This is balanced accuracy, less two standard errors, on a scale from chance (0)
    to perfect (1). Shuffled labels and noise score 0, and no target label is needed.
    """
    counts = np.bincount(codes, minlength=n_classes)
    if counts.max() == 1:
        return _UNTESTED_SKILL
    # A class's only row is tested too: nothing shows that its class can be found.
    folds = deal_folds(codes, _N_FOLDS, restart=True).clip(min=0)
    centre = np.asarray(shared.mean(axis=0)).ravel()
    is_right = np.zeros(len(codes))
    for fold in np.unique(folds):
        test = folds == fold
        profiles = class_profiles(shared[~test], codes[~test], n_classes)
        scores = shared[test] @ profiles - centre @ profiles
        is_right[test] = scores.argmax(axis=1) == codes[test]
    accuracy = np.mean(np.bincount(codes, is_right) / counts)
    chance = 1 / n_classes
    error = np.sqrt(chance * (1 - chance) * np.sum(1 / counts)) / n_classes
    # A tiny source that gets everything right must still pass.
    doubt = min(2 * error / (1 - chance), 0.75)
    return max(0.0, float((accuracy - chance) / (1 - chance) - doubt))


def label_similarity(source_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return centred cosines, of shape (n_source_classes, n_target_classes)."""
    return centre_vectors(source_vectors) @ centre_vectors(vectors).T


def source_votes(
    shared: Matrix, profiles: np.ndarray, similarity: np.ndarray
) -> np.ndarray:
    """Return the votes of the target's `shared` columns for the target's classes."""
    votes = profiles @ similarity
    # A class with five related source classes is no likelier than a class with one.
    spread = (shared @ votes).std(axis=0)
    votes = votes / np.maximum(spread, 0.2 * spread.max() + 1e-12)
    return votes - votes.mean(axis=1, keepdims=True)


def source_trust(skill: float, similarity: np.ndarray) -> float:
    """Combine the self-test with how closely the target's classes are matched."""
    relatedness = np.maximum(similarity.max(axis=0), 0).mean()
    return float(min(1.0, 2 * skill) * relatedness)
