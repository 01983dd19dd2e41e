"""The mathematics of one layer, against machines small enough to enumerate."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit, gammaln, logsumexp, softmax

from skhet import StackedRBM
from skhet.features._contrastive import (
    Layer,
    contrastive_gradient,
    sample_rare_bits,
    sample_words,
)

LENGTH = 4


def log_likelihood(X, layer, units):
    """The exact mean log P(x), with the visible units summed out of Z by hand."""
    W, b, c = (values.astype(float) for values in layer)
    hidden = np.array(list(product([0, 1], repeat=len(c))))
    logits = hidden @ W.T + b
    if units == "bernoulli":
        base, visible_sums = 0, np.logaddexp(0, logits).sum(axis=1)
    elif units == "counts":
        c = LENGTH * c
        base = gammaln(LENGTH + 1) - gammaln(X + 1).sum(axis=1)
        visible_sums = LENGTH * logsumexp(logits, axis=1)
    else:
        base, visible_sums = -(X**2).sum(axis=1) / 2, (logits**2).sum(axis=1) / 2
    free = base + X @ b + np.logaddexp(0, X @ W + c).sum(axis=1)
    return free.mean() - logsumexp(visible_sums + hidden @ c)


def two_clusters(units, n_samples=400):
    rng = np.random.default_rng(0)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    means = 0.05 + 0.9 * patterns[np.arange(n_samples) % 2]
    if units == "bernoulli":
        return rng.binomial(1, means).astype(float)
    if units == "counts":
        return rng.multinomial(LENGTH, means / 3).astype(float)
    return stats.zscore(rng.normal(means, 0.3))


@pytest.mark.parametrize("cd_steps", [1, 3])
@pytest.mark.parametrize("units", ["bernoulli", "counts", "gaussian"])
def test_training_raises_the_exact_log_likelihood(units, cd_steps):
    X = two_clusters(units)
    likelihoods = []
    for max_iter in (1, 8, 40):
        rbm = StackedRBM(
            3,
            visible=units,
            cd_steps=cd_steps,
            learning_rate=0.02,
            alpha=0,
            batch_size=50,
            max_iter=max_iter,
            random_state=0,
        ).fit(X)
        layer = rbm.coefs_[0], rbm.intercepts_visible_[0], rbm.intercepts_hidden_[0]
        likelihoods.append(log_likelihood(X, layer, units))
    assert likelihoods == sorted(likelihoods)
    assert likelihoods[-1] > likelihoods[0] + 1


@pytest.mark.parametrize(
    ("units", "container"),
    [
        ("bernoulli", np.asarray),
        ("bernoulli", sparse.csr_array),
        ("counts", sparse.csr_array),
        ("gaussian", np.asarray),
    ],
)
def test_long_chains_give_the_gradient_of_the_log_likelihood(units, container):
    # One cluster alone is far from the model, so that no gradient is near zero.
    rows = two_clusters(units, 800)[::2]
    X = np.tile(rows, (50, 1))
    rng = np.random.default_rng(1)
    layer = Layer(*(rng.normal(0, 0.4, shape) for shape in [(6, 3), 6, 3]))
    estimate = contrastive_gradient(container(X), layer, units, 15, rng)
    for values, estimated in zip(layer, estimate, strict=True):
        exact = np.empty_like(values)
        for index in np.ndindex(values.shape):
            before = log_likelihood(rows, layer, units)
            values[index] += 1e-6
            exact[index] = (log_likelihood(rows, layer, units) - before) / 1e-6
            values[index] -= 1e-6
        assert np.abs(exact).max() > 0.04
        assert_allclose(estimated / len(X), exact, atol=0.03)


@pytest.mark.parametrize("n_words", [1, 5, 12, 13, 50])
def test_words_are_drawn_from_the_softmax(n_words):
    rng = np.random.default_rng(0)
    logits = rng.normal(200, 1, (3, n_words)).astype(np.float32)
    lengths = np.array([100_000, 0, 50_000])
    counts = sample_words(logits.copy(), lengths, rng).toarray()
    assert_array_equal(counts.sum(axis=1), lengths)
    expected = lengths[:, np.newaxis] * softmax(logits, axis=1)
    assert np.all(np.abs(counts - expected) <= 4.5 * np.sqrt(expected))


def test_rare_bits_are_drawn_from_the_sigmoid():
    logits = np.array([-200, -9, -6, -3, 0, 2, 200], dtype=np.float32)
    n_samples = 200_001
    bits = sample_rare_bits(np.tile(logits, (n_samples, 1)), np.random.default_rng(0))
    p = expit(logits.astype(float))
    errors = np.abs(bits.sum(axis=0) - n_samples * p)
    assert np.all(errors <= 4 * np.sqrt(n_samples * p * (1 - p)) + 1e-9)
