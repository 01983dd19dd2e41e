"""Evidence from names: columns vote for the classes whose vectors they lie near."""

from typing import Self

import numpy as np

from skhet.evidence._base import Context, ZeroShotEvidence
from skhet.preparation._column_vectors import centre_vectors

_WEIGHT = 1.5
_SIMILARITY_POWER = 1.5


class NamesEvidence(ZeroShotEvidence):
    """The names of the columns and of the classes, where both have vectors."""

    kind = "names"
    requirement = (
        "label_embeddings, and columns whose names they know (from a vectorizer or a "
        "DataFrame) or feature_embeddings"
    )

    @classmethod
    def gather(cls, context: Context) -> dict[str, Self]:
        found = context.data.column_vectors
        if found is None:
            return {}
        label_vectors = context.labels.target_vectors
        votes = name_votes(found.vectors, label_vectors, are_words=found.are_words)
        trust = coverage_trust(found.coverage, smoothed=context.uses_graph)
        return {cls.kind: cls(context, found.positions, votes, _WEIGHT * trust)}


def name_votes(
    column_vectors: np.ndarray, label_vectors: np.ndarray, *, are_words: bool
) -> np.ndarray:
    """Return each column's vote for each class, of shape (n_columns, n_classes)."""
    votes = column_vectors @ centre_vectors(label_vectors).T
    if are_words:
        # Most words are about no class; their small similarities are noise.
        votes = np.maximum(votes, 0) ** _SIMILARITY_POWER
    return votes - votes.mean(axis=1, keepdims=True)


def coverage_trust(covered: float, *, smoothed: bool) -> float:
    """Turn coverage into a factor between 0 and 1.

    A few known words a row are enough once its neighbours' words are averaged in.
    """
    return min(1.0, np.sqrt(covered / 0.2) if smoothed else covered / 0.4)
