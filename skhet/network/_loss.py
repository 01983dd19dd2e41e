"""The objective of Eq. 1 over all domains, and its gradients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from skhet.data._rows import Matrix
from skhet.target._family import Family


class Batch(NamedTuple):
    """Rows of one domain, for its term of Eq. 1."""

    inputs: Matrix  # (n_rows, n_inputs)
    proba: np.ndarray  # (n_rows, n_classes); 0 or 1 for a given label
    weights: np.ndarray  # (n_rows,)
    label_vectors: np.ndarray | None  # (n_classes, n_dimensions); None is the identity
    family: Family


# From class scores, their batch and the margin to the weighted loss and its gradient.
RankLoss: TypeAlias = Callable[[np.ndarray, Batch, float], tuple[float, np.ndarray]]


def hinge_rank_loss(
    scores: np.ndarray, batch: Batch, margin: float
) -> tuple[float, np.ndarray]:
    """Return the loss of Eq. 1 as published, and its gradient by the scores."""
    return batch.family.hinge_rank_loss(scores, batch.proba, batch.weights, margin)


def smoothed_rank_loss(
    scores: np.ndarray, batch: Batch, margin: float
) -> tuple[float, np.ndarray]:
    """Return the loss of Eq. 1 with a soft maximum, and its gradient by the scores."""
    return batch.family.smoothed_rank_loss(scores, batch.proba, batch.weights, margin)


def joint_loss(
    parameters: Sequence[np.ndarray],
    batches: Sequence[Batch],
    loss: RankLoss,
    margin: float,
    n_linear: int,
) -> tuple[float, list[np.ndarray]]:
    """Return the loss summed over the domains, and its gradient by each parameter.

    `parameters` holds one projection W for each batch, and then the shared W_f. The
    class scores of rows X, whose classes have the vectors Y, are ``a(X W) W_f Y'``.
    The activation a leaves the first `n_linear` units as they are, and is ReLU on the
    others.
    """
    *projections, shared = parameters
    total = 0.0
    gradients = []
    shared_gradient = np.zeros_like(shared)
    for projection, batch in zip(projections, batches, strict=True):
        vectors = batch.label_vectors
        class_directions = shared if vectors is None else shared @ vectors.T
        hidden = batch.inputs @ projection
        is_active = hidden > 0
        is_active[:, :n_linear] = True
        hidden *= is_active
        domain_loss, score_gradient = loss(hidden @ class_directions, batch, margin)
        total += domain_loss

        by_class = hidden.T @ score_gradient
        shared_gradient += by_class if vectors is None else by_class @ vectors
        hidden_gradient = np.matmul(score_gradient, class_directions.T, out=hidden)
        hidden_gradient *= is_active
        gradients.append(batch.inputs.T @ hidden_gradient)
    return total, [*gradients, shared_gradient]
