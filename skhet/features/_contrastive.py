"""One restricted Boltzmann machine: its conditionals, samplers, gradient and update.

With visible units x, hidden units f, weights W and biases b and c,

    log P(x, f) = x W f + b x + D c f + const.

D is 1, except for "counts" (Replicated Softmax), where it is the row's sum.
"gaussian" units add -|x|^2 / 2. The samplers of words and of rare bits return sparse
rows, which turns two of the three dense products of a step into sparse ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logit

from skhet.data._rows import Matrix

_BLOCK_SIZE = 12
# exp() of this is finite in float32, even after a multiplication by 256.
_LARGEST_LOGIT = 80.0
_RMSPROP_WINDOW = 100


class Layer(NamedTuple):
    """The parameters of one machine, or a gradient with respect to them."""

    weights: np.ndarray  # (n_visible, n_hidden)
    visible_bias: np.ndarray  # (n_visible,)
    hidden_bias: np.ndarray  # (n_hidden,)


def initial_layer(
    X: Matrix, n_hidden: int, units: str, rng: np.random.Generator
) -> Layer:
    """Return small random weights, and visible biases that fit the column means.

    Without those biases the hidden units are spent on learning the means, and
    saturate on sparse rows.
    """
    n_samples, n_visible = X.shape
    weights = rng.standard_normal((n_visible, n_hidden), dtype=np.float32)
    weights *= 0.01
    smoothed_totals = _sums(X.astype(np.float64) if sparse.issparse(X) else X, 0) + 1
    if units == "counts":
        bias = np.log(smoothed_totals / smoothed_totals.sum())
    elif units == "bernoulli":
        bias = logit(smoothed_totals / (n_samples + 2))
    else:
        bias = np.zeros(n_visible)
    return Layer(weights, bias.astype(np.float32), np.zeros(n_hidden, np.float32))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Overwrite `logits` with their sigmoid, several times faster than `expit`."""
    logits *= 0.5
    np.tanh(logits, out=logits)
    logits += 1
    logits *= 0.5
    return logits


def bias_scales(X: Matrix, units: str) -> np.ndarray:
    """Return D, of shape (n_samples,): the factor of each row's hidden biases."""
    if units == "counts":
        return np.rint(_sums(X, 1)).astype(X.dtype)
    return np.ones(X.shape[0], dtype=X.dtype)


def hidden_probabilities(
    X: Matrix, layer: Layer, scales: np.ndarray | None = None
) -> np.ndarray:
    """Return P(f = 1 | x), of shape (n_samples, n_hidden): Eq. 1 and 2."""
    logits = X @ layer.weights
    bias = layer.hidden_bias
    logits += bias if scales is None else np.outer(scales, bias)
    return sigmoid(logits)


def contrastive_gradient(
    X: Matrix, layer: Layer, units: str, n_steps: int, rng: np.random.Generator
) -> Layer:
    """Estimate the gradient of the summed log-likelihood of `X` by CD-`n_steps`."""
    scales = bias_scales(X, units)
    data_hidden = model_hidden = hidden_probabilities(X, layer, scales)
    for _ in range(n_steps):
        logits = sample_bits(model_hidden, rng) @ layer.weights.T
        logits += layer.visible_bias
        if units == "counts":
            model_visible = sample_words(logits, scales, rng)
        elif units == "gaussian":
            model_visible = logits + rng.standard_normal(X.shape, dtype=np.float32)
        elif sparse.issparse(X):
            model_visible = sample_rare_bits(logits, rng)
        else:
            model_visible = sample_bits(sigmoid(logits), rng)
        model_hidden = hidden_probabilities(model_visible, layer, scales)

    # Stacking both phases gives their difference in a single product.
    stack = sparse.vstack if sparse.issparse(X) else np.vstack
    columns = stack([X, model_visible]).T
    signs = np.repeat(np.array([1, -1], dtype=X.dtype), X.shape[0])
    return Layer(
        weights=columns @ np.vstack([data_hidden, -model_hidden]),
        visible_bias=columns @ signs,
        hidden_bias=scales @ (data_hidden - model_hidden),
    )


def reconstruction_loss(X: Matrix, layer: Layer, units: str) -> float:
    """Return -log P(x | f = E[f | x]) summed over the rows, up to a constant."""
    hidden = hidden_probabilities(X, layer, bias_scales(X, units))
    logits = hidden @ layer.weights.T + layer.visible_bias
    X = c_ordered(X)
    if units == "counts":
        losses = -X * log_softmax(logits, axis=1)
    elif units == "bernoulli":
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        losses = softplus - X * logits
    else:
        losses = (X - logits) ** 2 / 2
    return float(losses.sum(dtype=np.float64))


def sample_words(
    logits: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw ``lengths[i]`` words from the softmax of row i. Overwrites `logits`.

    The result has the shape of `logits`, and stores a word once for each draw.
    """
    n_samples, n_words = logits.shape
    logits -= logits.max(axis=1, keepdims=True)
    mass = np.exp(logits, out=logits)

    # A running sum over all words is slow, so first draw a block, then a word in it.
    # Block b holds the words b, b + n_blocks, ..., so that its sum vectorises.
    n_blocks = math.ceil(n_words / _BLOCK_SIZE)
    block_mass = mass[:, :n_blocks].copy()
    for start in range(n_blocks, n_words, n_blocks):
        part = mass[:, start : start + n_blocks]
        block_mass[:, : part.shape[1]] += part
    running = np.cumsum(block_mass, dtype=np.float64)
    row_ends = running[n_blocks - 1 :: n_blocks]
    row_mass = np.diff(row_ends, prepend=0.0)

    n_draws = lengths.astype(np.intp)
    rows = np.repeat(np.arange(n_samples), n_draws)
    # Sorting keeps the rows in order, and makes the search several times faster.
    points = np.sort(row_ends[rows] - rng.random(len(rows)) * row_mass[rows])
    blocks = np.searchsorted(running, points)
    remainder = (running[blocks] - points).astype(mass.dtype)

    first_words = (blocks - rows * n_blocks).clip(0, n_blocks - 1)
    positions = first_words + rows * n_words
    steps = np.zeros(len(rows), dtype=np.intp)
    for start in range(0, n_words - n_blocks, n_blocks):
        remainder -= mass.take(positions + start, mode="clip")
        steps += remainder >= 0
    # Rounding must not carry a draw past the last word of its block.
    max_steps = (n_words - 1 - first_words) // n_blocks
    words = first_words + n_blocks * np.minimum(steps, max_steps)
    return _ones_at(words, np.append(0, np.cumsum(n_draws)), mass)


def sample_rare_bits(logits: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Draw each unit with probability ``sigmoid(logit)``. Overwrites `logits`.

    One random byte a unit rules out most of them; only the few that remain get a
    sigmoid and the rest of their uniform number.
    """
    n_samples, n_units = logits.shape
    logits += np.log(256, dtype=logits.dtype)
    np.minimum(logits, _LARGEST_LOGIT, out=logits)
    scaled_odds = np.exp(logits, out=logits).ravel()
    random_words = rng.bit_generator.random_raw(math.ceil(logits.size / 8))
    first_byte = random_words.view(np.uint8)[: logits.size]
    # The odds are never below the probability, so no true draw is lost here.
    candidates = np.flatnonzero(first_byte < scaled_odds)
    uniform = (first_byte[candidates] + rng.random(len(candidates))) / 256
    odds = scaled_odds[candidates]
    drawn = candidates[uniform < odds / (256 + odds)]
    row_starts = np.searchsorted(drawn, np.arange(n_samples + 1) * n_units)
    return _ones_at(drawn % n_units, row_starts, logits)


def sample_bits(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each unit with its probability, as a dense array of the same type."""
    uniform = rng.random(probabilities.shape, dtype=np.float32)
    return (uniform < probabilities).astype(probabilities.dtype)


class RowRMSProp:
    """RMSProp with one step size for each visible unit, not for each weight.

    Rare words learn as fast as common ones, as with Adam, but an update makes a
    third of Adam's passes over the weights, and keeps no copy of them.
    """

    def __init__(self, layer: Layer, units: str, rate: float, alpha: float) -> None:
        # The row's length multiplies the hidden biases of a Replicated Softmax.
        self.rates = (rate, rate, rate / 10 if units == "counts" else rate)
        self.shrinkage = math.exp(-rate * alpha)
        self.mean_squares = [np.zeros(len(values), np.float32) for values in layer]
        self.n_updates = 0

    def ascend(self, layer: Layer, gradient: Layer) -> None:
        """Move `layer` up `gradient`. Both are overwritten."""
        self.n_updates += 1
        forgetting = 1 / min(self.n_updates, _RMSPROP_WINDOW)
        for values, step, mean_square, rate in zip(
            layer, gradient, self.mean_squares, self.rates, strict=True
        ):
            rows = step.reshape(len(step), -1)
            square = np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
            mean_square += forgetting * (square - mean_square)
            rows *= (rate / (np.sqrt(mean_square) + 1e-3))[:, np.newaxis]
            values += rows.reshape(values.shape)
        np.multiply(layer.weights, self.shrinkage, out=layer.weights)


def c_ordered(X: Matrix) -> np.ndarray:
    """Return a small matrix as a C-ordered array."""
    return X.toarray() if sparse.issparse(X) else np.ascontiguousarray(X)


def _sums(X: Matrix, axis: int) -> np.ndarray:
    return np.asarray(X.sum(axis=axis, dtype=np.float64)).ravel()


def _ones_at(
    columns: np.ndarray, row_starts: np.ndarray, like: np.ndarray
) -> sparse.csr_array:
    ones = np.ones(len(columns), dtype=like.dtype)
    return sparse.csr_array((ones, columns, row_starts), shape=like.shape)
