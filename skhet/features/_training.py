"""The training loop of one layer."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from skhet.data._rows import Matrix
from skhet.features._contrastive import (
    Layer,
    contrastive_gradient,
    reconstruction_loss,
)

_AUTO_UPDATES = 800
_AUTO_EPOCHS = (2, 100)
_LOSS_ROWS = 256
_MEMORY_OF_STEPS = 100


@dataclass(frozen=True)
class Schedule:
    """The parameters of `StackedRBM` that steer training."""

    cd_steps: int
    learning_rate: float
    alpha: float
    batch_size: int
    max_iter: int | str
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    verbose: int


class RowRMSProp:
    """RMSProp with one step size for each visible unit, not for each weight.

    Rare words learn as fast as common ones, as with Adam, but an update makes a
    third of Adam's passes over the weights, and keeps no copy of them.
    """

    def __init__(self, layer: Layer, units: str, schedule: Schedule) -> None:
        rate = schedule.learning_rate
        # The row's length multiplies the hidden biases of a Replicated Softmax.
        self.rates = (rate, rate, rate / 10 if units == "counts" else rate)
        self.shrinkage = math.exp(-rate * schedule.alpha)
        self.mean_squares = [np.zeros(len(values), np.float32) for values in layer]
        self.n_updates = 0

    def ascend(self, layer: Layer, gradient: Layer) -> None:
        """Move `layer` up `gradient`. Both are overwritten."""
        self.n_updates += 1
        forgetting = 1 / min(self.n_updates, _MEMORY_OF_STEPS)
        for values, step, mean_square, rate in zip(
            layer, gradient, self.mean_squares, self.rates, strict=True
        ):
            rows = step.reshape(len(step), -1)
            square = np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
            mean_square += forgetting * (square - mean_square)
            rows *= (rate / (np.sqrt(mean_square) + 1e-3))[:, np.newaxis]
            values += rows.reshape(values.shape)
        if self.shrinkage < 1:
            np.multiply(layer.weights, self.shrinkage, out=layer.weights)


def count_epochs(n_samples: int, schedule: Schedule) -> int:
    """Resolve ``max_iter="auto"``: small data needs more epochs for as many updates."""
    if not isinstance(schedule.max_iter, str):
        return schedule.max_iter
    n_batches = math.ceil(n_samples / schedule.batch_size)
    return int(np.clip(math.ceil(_AUTO_UPDATES / n_batches), *_AUTO_EPOCHS))


def split_rows(
    n_samples: int, schedule: Schedule, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows to train on, and of those to measure on."""
    order = rng.permutation(n_samples)
    if not schedule.early_stopping:
        return order, order[:_LOSS_ROWS]
    n_held_out = math.ceil(schedule.validation_fraction * n_samples)
    if n_held_out >= n_samples:
        raise ValueError(
            f"validation_fraction={schedule.validation_fraction} leaves no row to "
            f"train on (n_samples={n_samples}). Lower it, or set early_stopping=False."
        )
    return order[n_held_out:], order[:n_held_out]


def train_layer(
    layer: Layer,
    units: str,
    read_batch: Callable[[np.ndarray], Matrix],
    split: tuple[np.ndarray, np.ndarray],
    schedule: Schedule,
    rng: np.random.Generator,
) -> tuple[Layer, list[float]]:
    """Train `layer` on the rows that `read_batch` returns for given positions.

    Returns
    -------
    layer : Layer
        With early stopping, as it was after its best epoch.
    losses : list of float
        The reconstruction loss a row after each epoch.
    """
    training, measured = split
    optimizer = RowRMSProp(layer, units, schedule)
    losses: list[float] = []
    best, stalled = layer, 0
    with tqdm(
        range(count_epochs(len(training), schedule)),
        desc="RBM {} x {}".format(*layer.weights.shape),
        unit="epoch",
        disable=not schedule.verbose,
    ) as epochs:
        for _ in epochs:
            for rows in _batches(rng.permutation(training), schedule.batch_size):
                gradient = contrastive_gradient(
                    read_batch(rows), layer, units, schedule.cd_steps, rng
                )
                optimizer.ascend(layer, gradient)
            loss = sum(
                reconstruction_loss(read_batch(rows), layer, units)
                for rows in _batches(measured, schedule.batch_size)
            ) / len(measured)
            if not math.isfinite(loss):
                raise ValueError("The RBM's weights overflowed. Lower learning_rate.")
            lowest = min(losses, default=math.inf)
            losses.append(loss)
            epochs.set_postfix(loss=loss, refresh=False)
            if schedule.early_stopping:
                if loss < lowest:
                    best = Layer(*(values.copy() for values in layer))
                stalled = 0 if loss < lowest - schedule.tol * loss else stalled + 1
                if stalled >= schedule.n_iter_no_change:
                    break
    return best, losses


def _batches(rows: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return [rows[batch] for batch in gen_batches(len(rows), batch_size)]
