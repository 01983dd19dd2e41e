"""Minibatch stochastic gradient descent, with Adam's step sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_even_slices
from tqdm.auto import tqdm

from skhet.embedding._loss import Batch

# A handful of rows makes one batch, which is too few steps to judge progress by.
_MIN_STEPS_PER_EPOCH = 10
_PATIENCE = 2
_STEP_DECAY = 0.25
_N_DECAYS = 3

Objective = Callable[
    [Sequence[np.ndarray], Sequence[Batch]], tuple[float, list[np.ndarray]]
]


class Settings(NamedTuple):
    """The estimator's parameters of the same names."""

    margin: float
    alpha: float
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
    matrices: list[np.ndarray]
    loss_curve: list[float]
    converged: bool


def minimise(
    objective: Objective,
    domains: Sequence[Batch],
    parameters: Sequence[Parameter],
    settings: Settings,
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

    curve: list[float] = []
    best, n_stalls, n_decays = math.inf, 0, 0
    with tqdm(range(settings.max_iter), "Epochs", disable=not settings.verbose) as bar:
        for _ in bar:
            rate, total = settings.learning_rate * _STEP_DECAY**n_decays, 0.0
            for _ in range(n_steps):
                loss, gradients = objective(matrices, [*map(next, streams)])
                steps = zip(optimisers, gradients, strict=True)
                total += loss + sum(
                    adam.step(gradient, rate) for adam, gradient in steps
                )
            curve.append(total / n_steps)
            bar.set_postfix(loss=curve[-1], refresh=False)
            if settings.tol is None:
                continue
            n_stalls = 0 if curve[-1] < best * (1 - settings.tol) else n_stalls + 1
            best = min(best, curve[-1])
            if n_stalls == _PATIENCE:
                best, n_stalls, n_decays = curve[-1], 0, n_decays + 1
            if n_decays == _N_DECAYS:
                return Solution(matrices, curve, converged=True)
    return Solution(matrices, curve, converged=settings.tol is None)


def _batches(
    rows: Batch, batch_size: int, random_state: np.random.RandomState
) -> Iterator[Batch]:
    """Yield, without end, batches whose loss estimates the rows' mean loss."""
    n_rows = len(rows.weights)
    n_batches = math.ceil(n_rows / batch_size)
    shares = rows.weights * n_batches / rows.weights.sum()
    inputs, proba, shares, vectors = (
        values.astype(np.float32, copy=False)
        for values in (rows.inputs, rows.proba, shares, rows.label_vectors)
    )
    if n_batches == 1:
        yield from repeat(Batch(inputs, proba, shares, vectors, rows.are_tags))
    while True:
        order = random_state.permutation(n_rows)
        for part in gen_even_slices(n_rows, n_batches):
            own = order[part]
            yield Batch(inputs[own], proba[own], shares[own], vectors, rows.are_tags)


class _Adam:
    """Adam with one step size a matrix, so that no basis of the features is special."""

    def __init__(self, parameter: Parameter, n_warm_up: int) -> None:
        self.parameter, self.anchor = parameter, parameter.anchor.astype(np.float32)
        self.matrix = self.anchor + parameter.deviation.astype(np.float32)
        self.momentum = np.zeros_like(self.matrix)
        self.mean_square, self.n_steps, self.n_warm_up = 0.0, 0, n_warm_up

    def step(self, gradient: np.ndarray, rate: float) -> float:
        """Update the matrix in place, and return its penalty before the step."""
        pull = self.matrix - self.anchor
        penalty = self.parameter.penalty * float(np.vdot(pull, pull)) / 2
        pull *= self.parameter.penalty
        pull += gradient
        self.n_steps += 1
        rate *= min(1, self.n_steps / self.n_warm_up)
        square = float(np.vdot(pull, pull)) / pull.shape[1]
        self.mean_square += 0.01 * (square - self.mean_square)
        pull -= self.momentum
        pull *= 0.1
        self.momentum += pull
        if self.mean_square > 0:
            size = math.sqrt(self.mean_square / (1 - 0.99**self.n_steps))
            length = rate * self.parameter.step / (size * (1 - 0.9**self.n_steps))
            self.matrix -= np.multiply(self.momentum, length, out=pull)
        return penalty
