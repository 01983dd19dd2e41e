"""Training the network of Eq. 1 on every domain's rows.

The loss sees W_f only through the label vectors, so the network is solved exactly
in their span, which has fewer dimensions than there are classes, and expanded after.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from skhet._validation import check_fits_in_memory
from skhet.embedding._initial_layer import linear_anchors, relu_anchors
from skhet.embedding._loss import Task
from skhet.embedding._network import Architecture, Branch, Network
from skhet.embedding._problem import Problem, typical_length
from skhet.embedding._solver import Settings, Solution, minimise
from skhet.embedding._training_set import PENALTY_PER_ALPHA, TrainingSet, total_variance

_HEAD_INPUT_LENGTH = 3.0


def train_network(
    training_sets: Sequence[TrainingSet],
    architecture: Architecture,
    settings: Settings,
    warm: Sequence[np.ndarray] | None,
    random_state: np.random.RandomState,
) -> tuple[Network, Solution]:
    """Solve Eq. 1, or with `n_components=None` Eq. 7 for each domain alone."""
    n_units, activation, fit_intercept, head = architecture
    is_relu = activation == "relu"
    basis = _label_basis([training.contrasts for training in training_sets])
    width = n_units if n_units and (is_relu or n_units < len(basis)) else len(basis)
    n_inputs = sum(training.inputs.shape[1] for training in training_sets)
    check_fits_in_memory(
        8 * 5 * width * (n_inputs + is_relu * len(training_sets[0].weights)),
        f"A network of {n_inputs} features and n_components={n_units}",
        "Lower n_components or lsa_components.",
    )
    problems = [Problem(training, basis, fit_intercept) for training in training_sets]
    tasks = [problem.task for problem in problems]
    if is_relu:
        penalty = settings.alpha * PENALTY_PER_ALPHA
        anchors = relu_anchors(problems, width, penalty, random_state)
    else:
        anchors = linear_anchors(problems, width)
    start = anchors
    if warm is not None and [m.shape for m in warm] == [m.shape for m in anchors]:
        start = [anchor + last for anchor, last in zip(anchors, warm, strict=True)]

    to_units = None
    if n_units is None:
        solution = _solve_apart(tasks, anchors, start, settings, random_state)
    else:
        # W_f multiplies the hidden values, so the larger they are the less it may move.
        hidden = tasks[0].features @ anchors[0]
        length = typical_length(hidden) if hidden.any() else settings.margin
        solution = minimise(
            tasks,
            anchors,
            start,
            settings,
            shared_freedom=min(1.0, settings.margin / length),
            random_state=random_state,
            is_relu=is_relu,
        )
        if not is_relu:
            # Which `width` of the M_C directions are used makes no difference.
            noise = random_state.standard_normal((n_units, width))
            to_units = linalg.qr(noise, mode="economic")[0].T

    *projections, shared = solution.parameters
    branches = []
    for problem, solved in zip(problems, projections, strict=True):
        training, head_coef, head_intercept = problem.training, None, None
        weights, intercept = problem.expand(solved)
        if head == "softmax":
            hidden = training.inputs @ weights + intercept
            in_span = (np.maximum(hidden, 0) if is_relu else hidden) @ shared
            head_coef, head_intercept = _fit_softmax_layer(in_span, training)
            head_coef = basis.T @ head_coef
        branches.append(
            Branch(
                domain=training.domain,
                feature_map=training.feature_map,
                extra_blocks=training.extra_blocks,
                weights=weights,
                intercept=intercept,
                classes=training.classes,
                label_vectors=training.label_vectors,
                head_coef=head_coef,
                head_intercept=head_intercept,
                are_tags=training.are_tags,
            )
        )
    deviations = [
        (solved - anchor).astype(np.float32)
        for solved, anchor in zip(solution.parameters, anchors, strict=True)
    ]
    network = Network(
        target=branches[0],
        sources=branches[1:],
        shared=shared @ basis,
        to_units=to_units,
        has_shared_layer=n_units is not None,
        activation=activation,
        deviations=deviations,
    )
    return network, solution


def _label_basis(contrasts: Sequence[np.ndarray]) -> np.ndarray:
    """Return orthonormal rows that span each domain's contrasts.

    The directions that matter most to the target come first, so that a small M_C
    keeps them.
    """
    stacked = np.vstack([10 * contrasts[0], *contrasts[1:]])
    _, strengths, basis = linalg.svd(stacked, full_matrices=False)
    return basis[strengths >= 1e-6 * strengths[0]]


def _solve_apart(
    tasks: Sequence[Task],
    anchors: Sequence[np.ndarray],
    start: Sequence[np.ndarray],
    settings: Settings,
    random_state: np.random.RandomState,
) -> Solution:
    identity = anchors[-1]
    solutions = [
        minimise(
            [task],
            [anchor, identity],
            [first, identity],
            settings,
            shared_freedom=0.0,
            random_state=random_state,
        )
        for task, anchor, first in zip(tasks, anchors, start, strict=False)
    ]
    return Solution(
        [*(solution.parameters[0] for solution in solutions), identity],
        solutions[0].loss_curve,
        all(solution.converged for solution in solutions),
    )


def _fit_softmax_layer(
    projection: np.ndarray, training: TrainingSet
) -> tuple[np.ndarray, np.ndarray]:
    n_classes = len(training.classes)
    coef = np.zeros((projection.shape[1], n_classes))
    # A softmax layer cannot learn a class that has no row.
    intercept = np.full(n_classes, -30.0)
    taught = np.unique(training.codes)
    intercept[taught] = 0
    if len(taught) > 1:
        scale = _HEAD_INPUT_LENGTH / np.sqrt(total_variance(projection))
        layer = LogisticRegression(max_iter=1000)
        layer.fit(projection * scale, training.codes, training.weights)
        # A binary model has one row of coefficients, for the second class.
        modelled = taught[-len(layer.coef_) :]
        coef[:, modelled], intercept[modelled] = scale * layer.coef_.T, layer.intercept_
    return coef, intercept
