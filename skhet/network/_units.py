"""The units of the shared layer: how many there are of each kind, and their start.

A ReLU layer begins with units that are trained as linear and carry the anchor. The
others bend between the classes, and start with no say in the scores.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from skhet._constants import MAX_LINEAR_SHARE
from skhet.network._network import Branch
from skhet.network._standardised import BIAS_INPUT, StandardisedDomain

# A ReLU unit that is raised by this much is linear on any score that can occur.
_LINEAR_SHIFT = 1000.0
_PAIRS_PER_UNIT = 4


class UnitCounts(NamedTuple):
    """The units that are trained as linear, and those that are trained as ReLU."""

    n_linear: int
    n_relu: int
    has_constant: bool = False  # whether one more unit takes off the linear ones' shift


def count_units(
    n_units: int, n_dimensions: int, activation: str, fit_intercept: bool
) -> UnitCounts:
    """Divide a layer's units, for label vectors that span `n_dimensions`."""
    if activation == "identity":
        return UnitCounts(n_linear=min(n_units, n_dimensions), n_relu=0)
    n_linear = min(n_dimensions, int(MAX_LINEAR_SHARE * (n_units - 1)))
    if n_linear == 0 or not fit_intercept:
        return UnitCounts(n_linear=0, n_relu=n_units)
    return UnitCounts(n_linear, n_units - n_linear - 1, has_constant=True)


def initial_weights(
    domains: Sequence[StandardisedDomain],
    units: UnitCounts,
    random_state: np.random.RandomState,
) -> list[np.ndarray]:
    """Return the W_T, each W_S and the W_f that come closest to the anchors' scores."""
    target = domains[0]
    n_dimensions = target.vectors.shape[1]
    directions = np.eye(n_dimensions)
    if units.n_linear < n_dimensions and target.training.anchor is not None:
        # Keep the directions of label space along which the rows spread most.
        placed = target.rows.inputs @ target.anchor_projection(directions)
        _, eigenvectors = linalg.eigh(placed.T @ placed)
        directions = eigenvectors.T[::-1]
    directions = directions[: units.n_linear]

    projections = []
    for domain in domains:
        linear = domain.anchor_projection(directions)
        relu = _relu_units(domain, units.n_relu, random_state)
        projections.append(np.hstack([linear, relu]))
    shared = np.vstack([directions, np.zeros((units.n_relu, n_dimensions))])
    return [*projections, shared]


def _relu_units(
    domain: StandardisedDomain, n_units: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return the weights of units that each bend between two rows whose labels differ.

    See Bolager et al., "Sampling weights of deep neural networks", NeurIPS 2023.
    """
    inputs = domain.rows.inputs
    proba = domain.rows.proba
    if n_units == 0:
        return np.zeros((inputs.shape[1], 0))
    n_pairs = _PAIRS_PER_UNIT * n_units
    first, second = random_state.randint(len(proba), size=(2, n_pairs))
    differences = abs(proba[first] - proba[second]).sum(axis=1, dtype=float)
    chosen = np.argsort(-differences.round(1), kind="stable")[:n_units]
    starts = _dense_rows(domain, first[chosen])
    spans = _dense_rows(domain, second[chosen]) - starts
    weights = spans / (np.linalg.norm(spans, axis=1, keepdims=True) + 1e-6)
    if domain.fit_intercept:
        bends = starts + random_state.uniform(size=(n_units, 1)) * spans
        weights[:, -1] = -np.sum(weights * bends, axis=1) / BIAS_INPUT
    return weights.T


def _dense_rows(domain: StandardisedDomain, positions: np.ndarray) -> np.ndarray:
    inputs = domain.rows.inputs[positions]
    if sparse.issparse(inputs):
        inputs = inputs.toarray()
    return np.array(inputs, dtype=float, order="C")


def as_relu_layer(
    branches: Sequence[Branch], shared: np.ndarray, n_linear: int
) -> tuple[list[Branch], np.ndarray]:
    """Let ReLU units stand for the linear ones, by ``h = relu(h + c) - relu(c)``.

    Return the branches and W_f, with one more unit for the constant c.
    """
    raised = []
    for branch in branches:
        weights = np.hstack([branch.weights, np.zeros((len(branch.weights), 1))])
        intercept = np.append(branch.intercept, _LINEAR_SHIFT)
        intercept[:n_linear] += _LINEAR_SHIFT
        raised.append(replace(branch, weights=weights, intercept=intercept))
    return raised, np.vstack([shared, -shared[:n_linear].sum(axis=0)])
