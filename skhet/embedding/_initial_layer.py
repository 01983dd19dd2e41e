"""Where training starts, and what the penalty pulls toward: W_T, each W_S, and W_f."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from skhet.embedding._one_vs_rest import fit_one_vs_rest
from skhet.embedding._problem import BIAS_INPUT, Problem, typical_length
from skhet.preparation._design import Design

# A unit that starts this many standard deviations above zero is nearly linear.
_LINEAR_SHIFT = 3.0
_MAX_LINEAR_SHARE = 0.75


def linear_anchors(problems: Sequence[Problem], width: int) -> list[np.ndarray]:
    """Return the matrices that reproduce each domain's anchor, as far as they can."""
    n_dimensions = problems[0].label_vectors.shape[1]
    shared = np.eye(width, n_dimensions)
    if width < n_dimensions and problems[0].training.anchor is not None:
        shared = _main_directions(problems[0])[:width]
    return [*(problem.projection(shared) for problem in problems), shared]


def _main_directions(target: Problem) -> np.ndarray:
    """Return a basis of label space, by the spread of the anchor's rows along it."""
    identity = np.eye(target.label_vectors.shape[1])
    placed = target.task.features @ target.projection(identity)
    return linalg.eigh(placed.T @ placed)[1].T[::-1]


def relu_anchors(
    problems: Sequence[Problem],
    n_units: int,
    penalty: float,
    random_state: np.random.RandomState,
) -> list[np.ndarray]:
    """Return the matrices of a network whose output layer is already fitted.

    Some units carry the linear model. Each of the others bends between two rows of
    different classes (Bolager et al., "Sampling weights of deep neural networks").
    """
    target, training = problems[0], problems[0].training
    features = target.task.features
    n_contrasts = len(training.classes) - (not training.are_tags)
    n_linear = min(
        n_contrasts, target.label_vectors.shape[1], int(_MAX_LINEAR_SHARE * n_units)
    )
    if training.anchor is None or not target.fit_intercept:
        n_linear = 0
    linear = target.projection(_main_directions(target))[:, :n_linear]
    outputs = features @ linear
    linear[-1] += (
        _LINEAR_SHIFT * outputs.std(axis=0) - outputs.mean(axis=0)
    ) / BIAS_INPUT
    # One constant unit is the output layer's intercept.
    n_constant = int(target.fit_intercept and n_units > n_linear + 1)
    sampled = _sampled_units(target, n_units - n_linear - n_constant, random_state)
    units = np.hstack([linear, sampled])

    hidden = np.maximum(features @ units, 0)
    centre, spreads = n_constant * hidden.mean(axis=0), hidden.std(axis=0)
    scales = 1 / (np.where(spreads > 1e-6, spreads, 1) * np.sqrt(len(spreads)))
    if n_linear:
        # However few they are, the linear units hold a fifth of the variance.
        scales[:n_linear] *= max(1, np.sqrt(len(spreads) / n_linear / 4))
    no_sparse = sparse.csr_matrix((len(hidden), 0), dtype=np.float32)
    centred = ((hidden - centre) * scales).astype(np.float32)
    coef, intercept = fit_one_vs_rest(
        Design(no_sparse, np.zeros(0, np.float32), centred),
        training.proba,
        training.weights,
        penalty,
        fit_intercept=bool(n_constant),
    )
    coef = coef * scales[:, None]
    constant = np.eye(len(units), n_constant, 1 - len(units)) / BIAS_INPUT
    units = np.hstack([units, constant])
    scores = np.vstack([coef, *[intercept - centre @ coef] * n_constant])
    shared = target.from_scores(scores, np.eye(target.label_vectors.shape[1]))

    # ReLU lets a unit trade scale with its row of W_f. As in the linear layer, W_f
    # gets singular values of about 1, so that the same steps suit both.
    lengths = np.linalg.norm(shared, axis=1) * np.sqrt(
        max(1, n_units / shared.shape[1])
    )
    lengths = np.maximum(lengths, 1e-3 * lengths.max() + 1e-12)
    units, shared = units * lengths, shared / lengths[:, None]
    # A source has no say in W_f yet, so its units start small.
    size = 0.1 * typical_length(units.T)
    others = [size * _sampled_units(p, n_units, random_state) for p in problems[1:]]
    return [units, *others, shared]


def _sampled_units(
    problem: Problem, n_units: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return unit-length weights that each point from one row to another class's."""
    features, codes = problem.task.features, problem.training.codes
    # Every class gets its share of the units, however rare it is.
    chances = 1 / np.bincount(codes)[codes]
    first, second = random_state.choice(
        len(codes), (2, 4 * n_units), p=chances / chances.sum()
    )
    best = np.argsort(codes[first] == codes[second], kind="stable")[:n_units]
    start, end = (features[rows[best]] for rows in (first, second))
    start, end = (m.toarray() if sparse.issparse(m) else m for m in (start, end))
    units = (end - start).astype(float)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-12
    if problem.fit_intercept:
        bends = start + random_state.uniform(size=(n_units, 1)) * (end - start)
        units[:, -1] = -np.sum(units * bends, axis=1) / BIAS_INPUT
    return units.T
