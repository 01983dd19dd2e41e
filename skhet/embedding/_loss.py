"""The hinge rank loss of Eq. 1, and its gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skhet.data._rows import Matrix


class Task(NamedTuple):
    """One domain's term of Eq. 1."""

    features: Matrix  # (n_rows, n_features)
    codes: np.ndarray  # (n_rows,), rows of `label_vectors`; for tags, indicators
    weights: np.ndarray  # (n_rows,), the share of each row in the mean
    label_vectors: np.ndarray  # (n_classes, n_label_dimensions)


def hinge_rank_loss(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, margin: float
) -> tuple[float, np.ndarray]:
    """Return the weighted sum of the rows' losses, and its gradient in `scores`."""
    if codes.ndim == 2:
        return _hinge_tag_loss(scores, codes, weights, margin)
    rows = np.arange(len(codes))
    violations = scores - (scores[rows, codes] - margin)[:, None]
    violations[rows, codes] = 0
    gradient = (violations > 0) * weights[:, None]
    loss = np.vdot(gradient, violations)
    gradient[rows, codes] = -gradient.sum(axis=1)
    return float(loss), gradient


def _hinge_tag_loss(
    scores: np.ndarray, tags: np.ndarray, weights: np.ndarray, margin: float
) -> tuple[float, np.ndarray]:
    """Rank a row's tags above a score of zero, and the others below it."""
    signs = np.where(tags, np.float32(1), np.float32(-1))
    violations = margin - signs * scores
    counted = (violations > 0) * weights[:, None]
    return float(np.vdot(counted, violations)), -signs * counted


def joint_loss(
    parameters: Sequence[np.ndarray], tasks: Sequence[Task], margin: float
) -> tuple[float, list[np.ndarray]]:
    """Return Eq. 1 and its gradients.

    `parameters` holds one projection for each task, and then the shared W_f.
    """
    *projections, shared = parameters
    total, gradients, shared_gradient = 0.0, [], np.zeros_like(shared)
    for projection, task in zip(projections, tasks, strict=True):
        # Contracting toward the classes keeps M_C out of the cost per row.
        class_directions = shared @ task.label_vectors.T
        scores = task.features @ (projection @ class_directions)
        loss, score_gradient = hinge_rank_loss(scores, task.codes, task.weights, margin)
        per_class = task.features.T @ score_gradient
        total += loss
        gradients.append(per_class @ class_directions.T)
        shared_gradient += (projection.T @ per_class) @ task.label_vectors
    return total, [*gradients, shared_gradient]


def relu_joint_loss(
    parameters: Sequence[np.ndarray], tasks: Sequence[Task], margin: float
) -> tuple[float, list[np.ndarray]]:
    """The same, with a ReLU between each projection and W_f."""
    *projections, shared = parameters
    total, gradients, shared_gradient = 0.0, [], np.zeros_like(shared)
    for projection, task in zip(projections, tasks, strict=True):
        class_directions = shared @ task.label_vectors.T
        hidden = np.maximum(task.features @ projection, 0)
        scores = hidden @ class_directions
        loss, score_gradient = hinge_rank_loss(scores, task.codes, task.weights, margin)
        total += loss
        hidden_gradient = (score_gradient @ class_directions.T) * (hidden > 0)
        gradients.append(task.features.T @ hidden_gradient)
        shared_gradient += (hidden.T @ score_gradient) @ task.label_vectors
    return total, [*gradients, shared_gradient]


def anchor_penalty(
    parameters: Sequence[np.ndarray],
    anchors: Sequence[np.ndarray],
    strengths: Sequence[float],
) -> tuple[float, list[np.ndarray]]:
    """Return the L2 penalty on the distances from the anchors, and its gradients."""
    total, gradients = 0.0, []
    for parameter, anchor, strength in zip(parameters, anchors, strengths, strict=True):
        distance = parameter - anchor
        total += strength * float(np.vdot(distance, distance)) / 2
        gradients.append(strength * distance)
    return total, gradients
