"""Minibatch stochastic gradient descent on Eq. 1, with Adam's step sizes."""

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_even_slices
from tqdm.auto import tqdm

from skhet.embedding._loss import Task, anchor_penalty, joint_loss, relu_joint_loss

# A handful of rows makes one batch, which is too few steps to judge progress by.
_MIN_STEPS_PER_EPOCH = 10
_PATIENCE = 2
_STEP_DECAY = 0.25
_N_DECAYS = 3
_SHARED_PENALTY = 0.3
_SHARED_STEP = 0.03


class Settings(NamedTuple):
    """The estimator's parameters of the same names."""

    margin: float
    alpha: float
    learning_rate: float
    batch_size: int
    max_iter: int
    tol: float | None
    verbose: int


class Solution(NamedTuple):
    parameters: list[np.ndarray]
    loss_curve: list[float]
    converged: bool


def minimise(
    tasks: Sequence[Task],
    anchors: Sequence[np.ndarray],
    start: Sequence[np.ndarray],
    settings: Settings,
    *,
    shared_freedom: float,
    random_state: np.random.RandomState,
    is_relu: bool = False,
) -> Solution:
    """Minimise Eq. 1 plus an L2 pull of every matrix toward its anchor.

    The tasks' weights are counts of rows. The steps shrink whenever the objective
    stalls for a few epochs, and training stops once they have shrunk a few times.
    `shared_freedom`, from 0 to 1, scales how far W_f can move.
    """
    margin, objective = settings.margin, relu_joint_loss if is_relu else joint_loss
    parameters = [matrix.astype(np.float32) for matrix in start]
    anchors = [matrix.astype(np.float32) for matrix in anchors]
    strengths = [settings.alpha / float(task.weights.sum()) for task in tasks]
    strengths.append(_SHARED_PENALTY * margin / (shared_freedom or 1))
    # The projections grow with the margin, while W_f stays near unit scale.
    units = [margin] * len(tasks) + [_SHARED_STEP * shared_freedom]
    optimisers = [_Adam(parameter) for parameter in parameters]
    streams = [_batches(task, settings.batch_size, random_state) for task in tasks]
    n_batches = math.ceil(max(len(task.codes) for task in tasks) / settings.batch_size)
    n_steps = max(n_batches, _MIN_STEPS_PER_EPOCH)

    curve: list[float] = []
    best, n_stalls, n_decays = math.inf, 0, 0
    with tqdm(range(settings.max_iter), "Epochs", disable=not settings.verbose) as bar:
        for _ in bar:
            rate = settings.learning_rate * _STEP_DECAY**n_decays
            total = 0.0
            for _ in range(n_steps):
                batches = [*map(next, streams)]
                loss, gradients = objective(parameters, batches, margin)
                penalty, pulls = anchor_penalty(parameters, anchors, strengths)
                total += loss + penalty
                for adam, gradient, pull, unit in zip(
                    optimisers, gradients, pulls, units, strict=True
                ):
                    adam.step(gradient + pull, rate * unit)
            curve.append(total / n_steps)
            bar.set_postfix(loss=curve[-1], refresh=False)
            if settings.tol is None:
                continue
            n_stalls = 0 if curve[-1] < best * (1 - settings.tol) else n_stalls + 1
            best = min(best, curve[-1])
            if n_stalls == _PATIENCE:
                best, n_stalls, n_decays = curve[-1], 0, n_decays + 1
            if n_decays == _N_DECAYS:
                return Solution(parameters, curve, converged=True)
    return Solution(parameters, curve, converged=settings.tol is None)


def _batches(
    task: Task, batch_size: int, random_state: np.random.RandomState
) -> Iterator[Task]:
    """Yield, without end, batches whose loss estimates the task's mean loss."""
    n_rows = len(task.codes)
    n_batches = math.ceil(n_rows / batch_size)
    features = task.features.astype(np.float32, copy=False)
    shares = (task.weights * n_batches / task.weights.sum()).astype(np.float32)
    vectors = task.label_vectors.astype(np.float32)
    if n_batches == 1:
        yield from repeat(Task(features, task.codes, shares, vectors))
    while True:
        order = random_state.permutation(n_rows)
        for part in gen_even_slices(n_rows, n_batches):
            rows = order[part]
            yield Task(features[rows], task.codes[rows], shares[rows], vectors)


class _Adam:
    """Adam with one step size a matrix, so that no basis of the features is special."""

    def __init__(self, parameter: np.ndarray) -> None:
        self.parameter = parameter
        self.momentum = np.zeros_like(parameter)
        self.mean_square = 0.0
        self.n_steps = 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self.n_steps += 1
        self.momentum += 0.1 * (gradient - self.momentum)
        square = float(np.vdot(gradient, gradient)) / gradient.shape[1]
        self.mean_square += 0.01 * (square - self.mean_square)
        if self.mean_square > 0:
            size = math.sqrt(self.mean_square / (1 - 0.99**self.n_steps))
            self.parameter -= rate / (size * (1 - 0.9**self.n_steps)) * self.momentum
