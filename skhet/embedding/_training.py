"""Training the network of Eq. 1 on every domain's rows.

The loss sees W_f only through the label vectors, so the network is solved in their
span, and expanded after. The inputs are scaled to unit length meanwhile, so that one
`alpha` suits any features.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import row_norms

from skhet._constants import (
    MAX_EPOCH_VALUES,
    MAX_LINEAR_SHARE,
    SHARED_STEP_FACTOR,
    SMOOTHED_PENALTY,
    SMOOTHED_STEP,
    SOURCE_PULL,
    WARM_UP_STEPS,
)
from skhet._validation import check_fits_in_memory
from skhet.data._rows import Matrix
from skhet.embedding._loss import Batch, hinge_rank_loss, joint_loss, smoothed_rank_loss
from skhet.embedding._network import Branch, Network
from skhet.embedding._solver import Parameter, Settings, Solution, minimise
from skhet.embedding._training_set import TrainingSet, total_variance
from skhet.preparation._features import as_dense

_BIAS_INPUT = 0.5
_HEAD_INPUT_LENGTH = 3.0
# A ReLU unit that is raised by this much is linear on any score that can occur.
_LINEAR_SHIFT = 1000.0


class Architecture(NamedTuple):
    """The estimator's parameters of the same names, with "auto" resolved."""

    n_components: int | None
    activation: str
    fit_intercept: bool
    head: str
    is_smoothed: bool  # whether the loss is the smoothed Eq. 1, for soft labels


class _Problem:
    """One domain's rows without units, and the way back to its own."""

    def __init__(
        self, training: TrainingSet, basis: np.ndarray, fit_intercept: bool
    ) -> None:
        self.training, self.fit_intercept = training, fit_intercept
        inputs, self.centre = training.inputs, np.zeros(training.inputs.shape[1])
        # A few LSA rows lie closer to their own mean than new rows do.
        blocks = training.branch.featurizer.blocks
        is_centred = fit_intercept and not sparse.issparse(inputs)
        is_centred &= training.anchor is not None or not all(
            b.is_sparse for b in blocks
        )
        if sparse.issparse(inputs):
            inputs = inputs @ sparse.diags(training.scales)
        else:
            self.centre += is_centred * inputs.mean(axis=0, dtype=float)
            inputs = (inputs - self.centre.astype("f4")) * training.scales.astype("f4")
        length = _typical_length(inputs)
        self.scales, inputs = training.scales / length, inputs / length
        if fit_intercept:
            parts = [
                inputs,
                np.full((inputs.shape[0], 1), _BIAS_INPUT, dtype=np.float32),
            ]
            inputs = (
                sparse.hstack(parts, "csr")
                if sparse.issparse(inputs)
                else np.hstack(parts)
            )
        vectors = training.contrasts @ basis.T
        self.label_length = _typical_length(vectors)
        vectors, are_tags = vectors / self.label_length, training.branch.are_tags
        self.rows = Batch(inputs, training.proba, training.weights, vectors, are_tags)

    def projection(self, shared: np.ndarray) -> np.ndarray:
        """Return the linear projection that comes closest to the anchor's scores."""
        if self.training.anchor is None:
            return np.zeros((self.rows.inputs.shape[1], len(shared)))
        coef, intercept = self.training.anchor
        scales = np.where(self.scales > 0, self.scales, np.inf)
        scores = coef / scales[:, None]
        if self.fit_intercept:
            scores = np.vstack([scores, (self.centre @ coef + intercept) / _BIAS_INPUT])
        # Telling nearly equal label vectors apart would take enormous weights.
        return scores @ np.linalg.pinv(shared @ self.rows.label_vectors.T, 1e-3)

    def solved(self, projection: np.ndarray) -> Branch:
        """Return the branch, with weights for the original inputs and label vectors."""
        solved = projection.astype(float) / self.label_length
        weights = solved[: len(self.centre)] * self.scales[:, None]
        bias = _BIAS_INPUT * solved[-1] if self.fit_intercept else 0
        intercept = bias - self.centre @ weights
        return replace(self.training.branch, weights=weights, intercept=intercept)


def train_network(
    training_sets: Sequence[TrainingSet],
    architecture: Architecture,
    settings: Settings,
    warm: Sequence[np.ndarray] | None,
    random_state: np.random.RandomState,
) -> tuple[Network, Solution]:
    """Solve Eq. 1, or with `n_components=None` Eq. 7 for each domain alone."""
    n_units, activation, fit_intercept, head, is_smoothed = architecture
    basis = _label_basis([t.contrasts for t in training_sets], whiten=is_smoothed)
    n_linear, n_relu, n_constant = _count_units(architecture, len(basis))
    n_inputs = sum(training.inputs.shape[1] for training in training_sets)
    check_fits_in_memory(
        8 * 5 * (n_linear + n_relu) * n_inputs,
        f"A network of {n_inputs} features and n_components={n_units}",
        "Lower n_components or lsa_components.",
    )
    problems = [_Problem(training, basis, fit_intercept) for training in training_sets]
    anchors = _initial_weights(problems, n_linear, n_relu, random_state)
    start = [np.zeros(anchor.shape, dtype=np.float32) for anchor in anchors]
    if warm is not None and [m.shape for m in warm] == [m.shape for m in anchors]:
        start = [matrix.copy() for matrix in warm]
        # The ReLU units are drawn at random, so the last ones replace the new draw.
        for anchor, last in zip(anchors[:-1], start, strict=False):
            anchor[:, n_linear:], last[:, n_linear:] = last[:, n_linear:], 0
    parameters = _parameters(problems, anchors, start, n_linear, architecture, settings)
    loss = smoothed_rank_loss if is_smoothed else hinge_rank_loss
    objective = partial(
        joint_loss, loss=loss, margin=settings.margin, n_linear=n_linear
    )
    solve = partial(minimise, objective, settings=settings, random_state=random_state)
    domains = [problem.rows for problem in problems]
    if n_units is None:
        solution = _solve_apart(solve, domains, parameters)
    elif is_smoothed:
        # The pseudo-labels hold what the sources teach, so the target sets the pace.
        inputs = domains[0].inputs
        n_rows = int(inputs.shape[0] * min(1, MAX_EPOCH_VALUES / max(inputs.size, 1)))
        solution = solve(
            domains, parameters, epoch_rows=n_rows, n_warm_up=WARM_UP_STEPS
        )
    else:
        solution = solve(domains, parameters)

    *projections, shared = solution.matrices
    branches = [p.solved(own) for p, own in zip(problems, projections, strict=True)]
    shared, to_units = shared.astype(float) @ basis, None
    if n_constant:
        branches = [_with_linear_units_raised(own, n_linear) for own in branches]
        shared = np.vstack([shared, -shared[:n_linear].sum(axis=0)])
    if n_units is not None and activation == "identity":
        # Which of the M_C directions are used makes no difference.
        noise = random_state.standard_normal((n_units, n_linear))
        to_units = linalg.qr(noise, mode="economic")[0].T
    for anchor in anchors[:-1]:
        anchor[:, n_linear:] = 0
    deviations = [
        (solved - anchor).astype(np.float32)
        for solved, anchor in zip(solution.matrices, anchors, strict=True)
    ]
    (target, *sources), has_layer = branches, n_units is not None
    network = Network(
        target, sources, shared, to_units, has_layer, activation, deviations
    )
    if head == "softmax":
        pairs = zip(branches, training_sets, strict=True)
        target, *sources = (_with_softmax_layer(network, *pair) for pair in pairs)
        network = replace(network, target=target, sources=sources)
    return network, solution


def _solve_apart(
    solve: Callable[..., Solution], domains: list[Batch], parameters: list[Parameter]
) -> Solution:
    """Solve Eq. 7 for each domain alone. W_f stays a fixed basis of label space."""
    *projections, basis = parameters
    solutions = [
        solve([rows], [projection, basis._replace(step=0.0)])
        for rows, projection in zip(domains, projections, strict=True)
    ]
    matrices = [*(own.matrices[0] for own in solutions), basis.anchor]
    converged = all(own.converged for own in solutions)
    return Solution(matrices, solutions[0].loss_curve, converged)


def _with_linear_units_raised(branch: Branch, n_linear: int) -> Branch:
    """Let ReLU units stand for the linear ones, and add one to take off their shift."""
    weights = np.hstack([branch.weights, np.zeros((len(branch.weights), 1))])
    intercept = np.append(branch.intercept, _LINEAR_SHIFT)
    intercept[:n_linear] += _LINEAR_SHIFT
    return replace(branch, weights=weights, intercept=intercept)


def _label_basis(contrasts: Sequence[np.ndarray], *, whiten: bool) -> np.ndarray:
    """Return orthogonal rows that span each domain's contrasts.

    The directions that matter most to the target come first, so that a small M_C
    keeps them. Whitening lets similar label vectors be told apart in as few steps.
    """
    stacked = np.vstack([10 * contrasts[0], *contrasts[1:]])
    _, strengths, basis = linalg.svd(stacked, full_matrices=False)
    basis = basis[strengths >= 1e-6 * strengths[0]]
    if not whiten:
        return basis
    lengths = np.linalg.norm(basis @ np.vstack(contrasts).T, axis=1, keepdims=True)
    return basis / np.maximum(lengths, 1e-2 * lengths.max())


def _count_units(architecture: Architecture, n_dimensions: int) -> tuple[int, int, int]:
    """Return how many units are trained as linear, as ReLU, and are constant."""
    n_units = architecture.n_components or n_dimensions
    if architecture.activation == "identity":
        return min(n_units, n_dimensions), 0, 0
    n_linear = min(n_dimensions, int(MAX_LINEAR_SHARE * (n_units - 1)))
    if not (n_linear and architecture.fit_intercept):
        return 0, n_units, 0
    return n_linear, n_units - n_linear - 1, 1


def _initial_weights(
    problems: Sequence[_Problem],
    n_linear: int,
    n_relu: int,
    random_state: np.random.RandomState,
) -> list[np.ndarray]:
    """Return W_T, each W_S and W_f that come closest to the anchors' scores."""
    target = problems[0]
    shared = np.eye(target.rows.label_vectors.shape[1])
    if n_linear < len(shared) and target.training.anchor is not None:
        # Keep the directions of label space along which the rows spread most.
        placed = target.rows.inputs @ target.projection(shared)
        shared = linalg.eigh(placed.T @ placed)[1].T[::-1]
    shared = shared[:n_linear]
    projections = [
        np.hstack(
            [problem.projection(shared), _relu_units(problem, n_relu, random_state)]
        )
        for problem in problems
    ]
    return [*projections, np.vstack([shared, np.zeros((n_relu, shared.shape[1]))])]


def _relu_units(
    problem: _Problem, n_units: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return units that each bend between two rows with different labels.

    See Bolager et al., "Sampling weights of deep neural networks", NeurIPS 2023.
    """
    inputs, proba = problem.rows.inputs, problem.rows.proba
    if not n_units:
        return np.zeros((inputs.shape[1], 0))
    first, second = random_state.randint(len(proba), size=(2, 4 * n_units))
    differences = abs(proba[first] - proba[second]).sum(axis=1, dtype=float).round(1)
    best = np.argsort(-differences, kind="stable")[:n_units]
    start, end = (as_dense(inputs[rows[best]]) for rows in (first, second))
    units = end - start
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-6
    if problem.fit_intercept:
        bends = start + random_state.uniform(size=(n_units, 1)) * (end - start)
        units[:, -1] = -np.sum(units * bends, axis=1) / _BIAS_INPUT
    return units.T


def _parameters(
    problems: Sequence[_Problem],
    anchors: Sequence[np.ndarray],
    start: Sequence[np.ndarray],
    n_linear: int,
    architecture: Architecture,
    settings: Settings,
) -> list[Parameter]:
    """Give each matrix its step, and a penalty that falls as its rows grow."""
    margin, counts = settings.margin, [float(p.rows.weights.sum()) for p in problems]
    # W_f multiplies the hidden values, so the larger they are the less it may move.
    if architecture.is_smoothed:
        penalty, step = SMOOTHED_PENALTY * settings.alpha, SMOOTHED_STEP
        bent = np.maximum(problems[0].rows.inputs @ anchors[0][:, n_linear:], 0)
        freedom = SHARED_STEP_FACTOR / max(1.0, _typical_length(bent))
        shared = penalty / counts[0], step * freedom
        counts[1:] = [count / SOURCE_PULL for count in counts[1:]]
    else:
        hidden = problems[0].rows.inputs @ anchors[0]
        freedom = min(1.0, margin / _typical_length(hidden)) if hidden.any() else 1.0
        penalty, step = settings.alpha, margin
        shared = 0.3 * margin / freedom, 0.03 * freedom
    paces = [*((penalty / count, step) for count in counts), shared]
    parts = zip(anchors, start, paces, strict=True)
    return [Parameter(anchor, deviation, *pace) for anchor, deviation, pace in parts]


def _with_softmax_layer(
    network: Network, branch: Branch, training: TrainingSet
) -> Branch:
    """Fit a softmax layer on the rows' places in label space."""
    basis = linalg.orth(network.shared.T)
    projection = network.hidden(branch, training.inputs) @ (network.shared @ basis)
    codes, n_classes = training.proba.argmax(axis=1), len(branch.classes)
    coef = np.zeros((projection.shape[1], n_classes))
    # A softmax layer cannot learn a class that has no row.
    intercept = np.full(n_classes, -30.0)
    taught = np.unique(codes)
    intercept[taught] = 0
    if len(taught) > 1 and projection.size:
        scale = _HEAD_INPUT_LENGTH / np.sqrt(total_variance(projection))
        layer = LogisticRegression(max_iter=1000)
        layer.fit(projection * scale, codes, training.weights)
        # A binary model has one row of coefficients, for the second class.
        modelled = taught[-len(layer.coef_) :]
        coef[:, modelled], intercept[modelled] = scale * layer.coef_.T, layer.intercept_
    return replace(branch, head_coef=basis @ coef, head_intercept=intercept)


def _typical_length(rows: Matrix) -> float:
    """Return the rows' root mean squared length; 1 if that is 0."""
    return float(np.sqrt(row_norms(rows, squared=True).mean())) or 1.0
