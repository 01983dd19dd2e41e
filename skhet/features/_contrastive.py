"""One restricted Boltzmann machine: its conditionals, gradient and loss.

With visible units x, hidden units f, weights W and biases b and c,

    log P(x, f) = x W f + b x + D c f + const.

D is 1, except for "counts" (Replicated Softmax), where it is the row's sum.
"gaussian" units add -|x|^2 / 2.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logit

from skhet.data._rows import Matrix
from skhet.features._sampling import sample_bits, sample_rare_bits, sample_words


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


def visible_logits(hidden: np.ndarray, layer: Layer) -> np.ndarray:
    """Return W f + b, of shape (n_samples, n_visible): the one dense product."""
    logits = hidden @ layer.weights.T
    logits += layer.visible_bias
    return logits


def contrastive_gradient(
    X: Matrix, layer: Layer, units: str, n_steps: int, rng: np.random.Generator
) -> Layer:
    """Estimate the gradient of the summed log-likelihood of `X` by CD-`n_steps`."""
    scales = bias_scales(X, units)
    data_hidden = model_hidden = hidden_probabilities(X, layer, scales)
    for _ in range(n_steps):
        logits = visible_logits(sample_bits(model_hidden, rng), layer)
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
    logits = visible_logits(hidden, layer)
    X = X.toarray() if sparse.issparse(X) else X
    if units == "counts":
        losses = -X * log_softmax(logits, axis=1)
    elif units == "bernoulli":
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        losses = softplus - X * logits
    else:
        losses = (X - logits) ** 2 / 2
    return float(losses.sum(dtype=np.float64))


def _sums(X: Matrix, axis: int) -> np.ndarray:
    return np.asarray(X.sum(axis=axis, dtype=np.float64)).ravel()
