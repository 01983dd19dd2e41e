"""What the second stage does differently for tags.

A tag is ranked against a threshold instead of against the other classes. The threshold
is the origin of label space, so a row has the tags whose scores are positive.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from skhet._exceptions import warn
from skhet.data._targets import Targets
from skhet.embedding._training_set import TrainingRows
from skhet.evidence._combiner import PseudoLabels

_POOL_WEIGHT = 0.5
# Added to the pool's logits. The penalty shrinks a tag toward its frequency, which is
# low, and the F1 score is best at a threshold below a half.
_LEAN = 0.5


def check_tag_parameters(
    classifier: Any, target: Targets, sources: list[Targets]
) -> None:
    """Refuse the parameters that presume one class a row."""
    if classifier.head == "softmax" and any(t.are_tags for t in (target, *sources)):
        raise ValueError(
            "head='softmax' picks one class for each row, so it cannot apply to tags. "
            "Use head='nearest'."
        )
    if classifier.class_weight is not None and target.are_tags:
        raise ValueError(
            "class_weight weighs a row by its one class, so it cannot apply to tags. "
            "Use sample_weight, or your own threshold on predict_proba."
        )


def check_tag_vectors(vectors: np.ndarray) -> None:
    """Warn if some tags' scores would be sums of the others'."""
    rank = np.linalg.matrix_rank(vectors, tol=1e-3)
    if rank < len(vectors):
        warn(
            f"The vectors of the {len(vectors)} tags span only {rank} dimensions, so "
            "some tags cannot be predicted apart from the others. Give each tag words "
            "of its own in label_terms, or leave out label_embeddings.",
        )


def tag_training_rows(
    targets: Targets, pseudo_labels: PseudoLabels | None
) -> TrainingRows:
    """As `training_rows`, with each tag's own probability."""
    positions = targets.labelled
    proba = targets.indicators(positions).astype(np.float32)
    weights = targets.weights[positions]
    if pseudo_labels is not None:
        pool, logits = pseudo_labels.rows, pseudo_labels.logits.astype(np.float32)
        positions = np.concatenate([positions, pool])
        proba = np.vstack([proba, expit(logits + _LEAN)])
        # Denormal numbers would slow every product down.
        proba[proba < 1e-6] = 0
        weights = np.append(weights, _POOL_WEIGHT * targets.weights[pool])
    return TrainingRows(positions, proba, weights)


def as_two_classes(scores: np.ndarray) -> np.ndarray:
    """Return a row for each cell: the threshold's score, then the tag's."""
    return np.column_stack([np.zeros(scores.size), scores.ravel()])
