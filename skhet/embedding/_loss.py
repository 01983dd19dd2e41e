"""The hinge rank loss of Eq. 1, its smoothed form, and their gradients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skhet._constants import SMOOTHING
from skhet.data._rows import Matrix


class Batch(NamedTuple):
    """Rows of one domain, for its term of Eq. 1."""

    inputs: Matrix  # (n_rows, n_inputs)
    proba: np.ndarray  # (n_rows, n_classes); 0 or 1 for a given label
    weights: np.ndarray  # (n_rows,)
    label_vectors: np.ndarray  # (n_classes, n_label_dimensions)
    are_tags: bool


# From scores, their batch and the margin to the weighted loss and its gradient.
Loss = Callable[[np.ndarray, Batch, float], tuple[float, np.ndarray]]


def hinge_rank_loss(
    scores: np.ndarray, batch: Batch, margin: float
) -> tuple[float, np.ndarray]:
    """Eq. 1: the sum over the other classes j of ``max(0, margin - s[y] + s[j])``.

    A tag is ranked against a score of zero instead: above it if the row has the tag.
    """
    weights = batch.weights[:, None]
    if batch.are_tags:
        signs = 2 * batch.proba - 1
        violations = margin - signs * scores
        counted = (violations > 0) * weights
        return float(np.vdot(counted, violations)), -signs * counted
    rows, codes = np.arange(len(scores)), batch.proba.argmax(axis=1)
    violations = scores - (scores[rows, codes] - margin)[:, None]
    violations[rows, codes] = 0
    gradient = (violations > 0) * weights
    loss = np.vdot(gradient, violations)
    gradient[rows, codes] = -gradient.sum(axis=1)
    return float(loss), gradient


def smoothed_rank_loss(
    scores: np.ndarray, batch: Batch, margin: float
) -> tuple[float, np.ndarray]:
    """The cross-entropy of ``softmax((s - margin * p) / T)`` to the probabilities p.

    For a given label y it is ``log(1 + sum(exp((margin - s[y] + s[j]) / T)))`` over
    the other classes j, which is Eq. 1 with a soft maximum. T is SMOOTHING.
    """
    proba, weights = batch.proba, batch.weights
    if batch.are_tags:
        logits = (scores - margin * (2 * proba - 1)) / SMOOTHING
        losses = (np.logaddexp(0, logits) - proba * logits).sum(axis=1)
        predicted = expit(logits)
    else:
        logits = (scores - margin * proba) / SMOOTHING
        logits -= logits.max(axis=1, keepdims=True)
        # The floor keeps out denormal numbers, which would slow every product down.
        predicted = np.exp(np.maximum(logits, -30))
        totals = predicted.sum(axis=1)
        losses = np.log(totals) - np.einsum("ij,ij->i", proba, logits)
        predicted /= totals[:, None]
    return float(weights @ losses), (predicted - proba) * (weights / SMOOTHING)[:, None]


def joint_loss(
    parameters: Sequence[np.ndarray],
    batches: Sequence[Batch],
    loss: Loss,
    margin: float,
    n_linear: int,
) -> tuple[float, list[np.ndarray]]:
    """Return the loss summed over the domains, and its gradients.

    `parameters` holds one projection for each batch, and then the shared W_f. The
    first `n_linear` units of the layer between them are linear, and the rest ReLU.
    """
    *projections, shared = parameters
    total, gradients, shared_gradient = 0.0, [], np.zeros_like(shared)
    for projection, batch in zip(projections, batches, strict=True):
        class_directions = shared @ batch.label_vectors.T
        hidden = batch.inputs @ projection
        is_active = hidden > 0
        is_active[:, :n_linear] = True
        hidden *= is_active
        own, score_gradient = loss(hidden @ class_directions, batch, margin)
        total += own
        shared_gradient += (hidden.T @ score_gradient) @ batch.label_vectors
        hidden_gradient = np.matmul(score_gradient, class_directions.T, out=hidden)
        hidden_gradient *= is_active
        gradients.append(batch.inputs.T @ hidden_gradient)
    return total, [*gradients, shared_gradient]
