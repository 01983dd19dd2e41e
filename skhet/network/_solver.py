"""Minibatch stochastic gradient descent, with Adam's step sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import gen_even_slices
from tqdm.auto import tqdm

from skhet.network._loss import Batch

# A handful of rows makes one batch, which is too few steps to judge progress by.
_MIN_STEPS_PER_EPOCH = 10
_PATIENCE = 2
_STEP_DECAY = 0.25
_N_DECAYS = 3
# The weight of the newest gradient in Adam's two running means: 1 - beta.
_MOMENTUM_RATE = 0.1
_MEAN_SQUARE_RATE = 0.01

# From the matrices and a batch of each domain to the loss and its gradients.
Objective: TypeAlias = Callable[
    [Sequence[np.ndarray], Sequence[Batch]], tuple[float, list[np.ndarray]]
]


class SolverSettings(NamedTuple):
    """The classifier's parameters of the same names."""

    learning_rate: float
    batch_size: int
    max_iter: int
    tol: float | None
    verbose: int


class Parameter(NamedTuple):
    """One matrix to train."""

    anchor: np.ndarray  # what the penalty pulls it toward
    deviation: np.ndarray  # how far from the anchor it starts
    penalty: float  # on half the squared distance from the anchor
    step: float  # the length of a column's step, at a learning rate of 1


class Solution(NamedTuple):
    """The trained matrices, and the objective in each epoch."""

    matrices: list[np.ndarray]
    loss_curve: list[float]
    converged: bool


def minimise(
    objective: Objective,
    domains: Sequence[Batch],
    parameters: Sequence[Parameter],
    settings: SolverSettings,
    random_state: np.random.RandomState,
    epoch_rows: int | None = None,
    n_warm_up: int = 1,
) -> Solution:
    """Minimise the mean loss of each domain's rows, plus the parameters' penalties.

    The steps shrink whenever the objective stalls for a few epochs, and training stops
    once they have shrunk a few times. An epoch is `epoch_rows` rows, or a pass over the
    largest domain. The steps grow to their full length over the first `n_warm_up`.
    """
    optimisers = [_Adam(parameter, n_warm_up) for parameter in parameters]
    matrices = [adam.matrix for adam in optimisers]
    streams = [_batches(rows, settings.batch_size, random_state) for rows in domains]
    epoch_rows = epoch_rows or max(len(rows.weights) for rows in domains)
    n_steps = max(math.ceil(epoch_rows / settings.batch_size), _MIN_STEPS_PER_EPOCH)

    schedule = _Schedule(settings.learning_rate, settings.tol)
    curve: list[float] = []
    with tqdm(range(settings.max_iter), "Epochs", disable=not settings.verbose) as bar:
        for _ in bar:
            total = 0.0
            for _ in range(n_steps):
                batches = [next(stream) for stream in streams]
                loss, gradients = objective(matrices, batches)
                for adam, gradient in zip(optimisers, gradients, strict=True):
                    loss += adam.step(gradient, schedule.rate)
                total += loss
            curve.append(total / n_steps)
            bar.set_postfix(loss=curve[-1], refresh=False)
            schedule.record(curve[-1])
            if schedule.is_finished:
                return Solution(matrices, curve, converged=True)
    return Solution(matrices, curve, converged=settings.tol is None)


class _Schedule:
    """A learning rate that falls whenever the objective stalls."""

    def __init__(self, rate: float, tol: float | None) -> None:
        self.rate = rate
        self.tol = tol
        self.best = math.inf
        self.n_stalls = 0
        self.n_decays = 0

    def record(self, objective: float) -> None:
        """Take note of an epoch's mean objective."""
        if self.tol is None:
            return
        if objective < self.best * (1 - self.tol):
            self.n_stalls = 0
        else:
            self.n_stalls += 1
        self.best = min(self.best, objective)
        if self.n_stalls == _PATIENCE:
            self.rate *= _STEP_DECAY
            self.best = objective
            self.n_stalls = 0
            self.n_decays += 1

    @property
    def is_finished(self) -> bool:
        return self.n_decays == _N_DECAYS


def _batches(
    rows: Batch, batch_size: int, random_state: np.random.RandomState
) -> Iterator[Batch]:
    """Yield, without end, batches whose loss estimates the rows' mean loss."""
    n_rows = len(rows.weights)
    n_batches = math.ceil(n_rows / batch_size)
    shares = rows.weights * n_batches / rows.weights.sum()
    shares = shares.astype(np.float32, copy=False)
    inputs = rows.inputs.astype(np.float32, copy=False)
    proba = rows.proba.astype(np.float32, copy=False)
    vectors = rows.label_vectors
    if vectors is not None:
        vectors = vectors.astype(np.float32, copy=False)
    if n_batches == 1:
        yield from repeat(Batch(inputs, proba, shares, vectors, rows.family))
    while True:
        order = random_state.permutation(n_rows)
        for part in gen_even_slices(n_rows, n_batches):
            drawn = order[part]
            yield Batch(
                inputs[drawn], proba[drawn], shares[drawn], vectors, rows.family
            )


class _Adam:
    """Adam with one step size a matrix, so that no basis of the features is special."""

    def __init__(self, parameter: Parameter, n_warm_up: int) -> None:
        self.parameter = parameter
        self.n_warm_up = n_warm_up
        self.anchor = parameter.anchor.astype(np.float32)
        self.matrix = self.anchor + parameter.deviation.astype(np.float32)
        self.momentum = np.zeros_like(self.matrix)
        self.mean_square = 0.0
        self.n_steps = 0

    def step(self, gradient: np.ndarray, rate: float) -> float:
        """Update the matrix in place, and return its penalty before the step."""
        self.n_steps += 1
        rate *= min(1, self.n_steps / self.n_warm_up)

        # One array holds each value in turn, as allocations would dominate the time.
        buffer = self.matrix - self.anchor
        penalty = self.parameter.penalty * float(np.vdot(buffer, buffer)) / 2
        buffer *= self.parameter.penalty
        buffer += gradient

        column_square = float(np.vdot(buffer, buffer)) / buffer.shape[1]
        self.mean_square += _MEAN_SQUARE_RATE * (column_square - self.mean_square)
        buffer -= self.momentum
        buffer *= _MOMENTUM_RATE
        self.momentum += buffer

        if self.mean_square > 0:
            square_bias = 1 - (1 - _MEAN_SQUARE_RATE) ** self.n_steps
            momentum_bias = 1 - (1 - _MOMENTUM_RATE) ** self.n_steps
            size = math.sqrt(self.mean_square / square_bias)
            length = rate * self.parameter.step / (size * momentum_bias)
            self.matrix -= np.multiply(self.momentum, length, out=buffer)
        return penalty
