"""The second stage of `fit`: train the network of Eq. 1 on every domain's rows.

The loss sees W_f only through the label vectors, so the network is solved exactly
in their span, which has fewer dimensions than there are classes, and expanded after.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import row_norms

from skhet._validation import check_fits_in_memory
from skhet.data._rows import Matrix
from skhet.embedding._loss import Task
from skhet.embedding._network import Branch, Network
from skhet.embedding._solver import Settings, Solution, minimise
from skhet.embedding._training_set import TrainingSet, total_variance
from skhet.preparation._columns import side_by_side

_BIAS_INPUT = 0.5
_HEAD_INPUT_LENGTH = 3.0


def train_network(
    training_sets: Sequence[TrainingSet],
    settings: Settings,
    *,
    n_components: int | None,
    fit_intercept: bool,
    head: str,
    warm: Sequence[np.ndarray] | None,
    random_state: np.random.RandomState,
) -> tuple[Network, Solution]:
    """Solve Eq. 1, or with `n_components=None` Eq. 7 for each domain alone."""
    basis = _label_basis([training.label_vectors for training in training_sets])
    width = min(n_components or len(basis), len(basis))
    n_inputs = sum(training.inputs.shape[1] for training in training_sets)
    check_fits_in_memory(
        8 * n_inputs * (int(n_components or basis.shape[1]) + 4 * width),
        f"A network of {n_inputs} features and n_components={n_components}",
        "Lower n_components or lsa_components.",
    )
    shared_anchor = np.eye(width, len(basis))
    problems = [_Problem(training, basis, fit_intercept) for training in training_sets]
    anchors = [settings.margin * problem.anchor(shared_anchor) for problem in problems]
    anchors.append(shared_anchor)
    if warm is None or [m.shape for m in warm] != [m.shape for m in anchors]:
        warm = anchors
    tasks = [problem.task for problem in problems]

    if n_components is None:
        solution = _solve_apart(tasks, anchors, warm, settings, random_state)
        to_hidden, shared = basis, None
    else:
        solution = minimise(
            tasks, anchors, warm, settings, learn_shared=True, random_state=random_state
        )
        # Which `width` of the M_C directions are used makes no difference.
        noise = random_state.standard_normal((n_components, width))
        to_hidden = linalg.qr(noise, mode="economic")[0].T
        shared = to_hidden.T @ solution.parameters[-1] @ basis

    branches = []
    for problem, compact in zip(problems, solution.parameters, strict=False):
        weights, intercept = problem.expand(compact.astype(float))
        training, head_coef, head_intercept = problem.training, None, None
        if head == "softmax":
            in_span = (training.inputs @ weights + intercept) @ solution.parameters[-1]
            head_coef, head_intercept = _fit_softmax_layer(in_span, training)
            head_coef = basis.T @ head_coef
        branches.append(
            Branch(
                domain=training.domain,
                feature_map=training.feature_map,
                extra_blocks=training.extra_blocks,
                weights=weights @ to_hidden,
                intercept=intercept @ to_hidden,
                classes=training.classes,
                label_vectors=training.label_vectors,
                head_coef=head_coef,
                head_intercept=head_intercept,
            )
        )
    return Network(branches[0], branches[1:], shared, solution.parameters), solution


def _label_basis(label_sets: Sequence[np.ndarray]) -> np.ndarray:
    """Return orthonormal rows that span the differences between each set's vectors.

    The directions that matter most to the target come first, so that a small M_C
    keeps them.
    """
    centred = [vectors - vectors.mean(axis=0) for vectors in label_sets]
    stacked = np.vstack([10 * centred[0], *centred[1:]])
    _, strengths, basis = linalg.svd(stacked, full_matrices=False)
    return basis[strengths >= 1e-6 * strengths[0]]


class _Problem:
    """A training set without units, so that one `alpha` suits any features."""

    def __init__(
        self, training: TrainingSet, basis: np.ndarray, fit_intercept: bool
    ) -> None:
        self.training, self.fit_intercept = training, fit_intercept
        inputs = training.inputs
        self.centre = np.zeros(inputs.shape[1])
        # A few LSA rows lie closer to their own mean than new rows do.
        if fit_intercept and not training.feature_map.is_sparse:
            self.centre = inputs.mean(axis=0, dtype=float)
            self.length = np.sqrt(total_variance(inputs))
            inputs = inputs - self.centre
        else:
            self.length = _typical_length(inputs)
        inputs = (inputs / self.length).astype(np.float32)
        if fit_intercept:
            bias = np.full((inputs.shape[0], 1), _BIAS_INPUT, dtype=np.float32)
            inputs = side_by_side([inputs, bias])

        centred = (
            training.label_vectors - training.label_vectors.mean(axis=0)
        ) @ basis.T
        self.label_length = _typical_length(centred)
        self.label_vectors = centred / self.label_length
        taught, codes = np.arange(len(centred)), training.codes
        if training.anchor is not None:
            # A class with no row keeps its anchor, instead of losing to every row.
            taught, codes = np.unique(codes, return_inverse=True)
        self.task = Task(inputs, codes, training.weights, self.label_vectors[taught])

    def anchor(self, shared: np.ndarray) -> np.ndarray:
        """Return the projection that comes closest to the anchor's scores."""
        if self.training.anchor is None:
            return np.zeros((self.task.features.shape[1], len(shared)))
        coef, intercept = self.training.anchor
        bias = (self.centre @ coef + intercept) / _BIAS_INPUT
        scores = np.vstack([coef * self.length, *[bias] * self.fit_intercept])
        # Telling nearly equal label vectors apart would take enormous weights.
        return scores @ linalg.pinv(shared @ self.label_vectors.T, rtol=1e-3)

    def expand(self, compact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights and intercept for the original inputs and label vectors."""
        compact = compact / self.label_length
        weights = compact[: len(self.centre)] / self.length
        bias = _BIAS_INPUT * compact[-1] if self.fit_intercept else 0
        return weights, bias - self.centre @ weights


def _typical_length(rows: Matrix) -> float:
    return float(np.sqrt(row_norms(rows, squared=True).mean())) or 1.0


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
            learn_shared=False,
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
