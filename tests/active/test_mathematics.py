import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.preprocessing import normalize

from skhet.active._mathematics import (
    greedy_cover,
    kernel_width,
    log_density,
    scott_bandwidth,
    similarity,
)


def test_lazy_greedy_cover_equals_the_exhaustive_one():
    random = np.random.RandomState(0)
    points = normalize(random.randn(700, 6))
    labelled, points, targets = points[:150], points[150:], points[400:]
    kernel, weights = similarity(points, targets, 0.2), random.rand(300)
    covered = similarity(labelled, targets, 0.2).max(axis=0)

    picks, gains = greedy_cover(kernel, weights, covered, 25)
    for pick, gain in zip(picks, gains, strict=True):
        totals = np.maximum(kernel, covered) @ weights
        assert pick == totals.argmax()
        assert gain == pytest.approx(totals.max() - covered @ weights)
        covered = np.maximum(covered, kernel[pick])


@pytest.mark.parametrize("n_labels", [10, 50])
def test_the_kernel_spans_one_labels_share_of_a_circle(n_labels):
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    width = kernel_width(np.column_stack([np.cos(angles), np.sin(angles)]), n_labels)
    assert width == pytest.approx(1 - np.cos(np.pi / n_labels))


def test_greedy_cover_goes_on_when_nothing_is_left_to_cover():
    picks, gains = greedy_cover(np.ones((4, 3)), np.ones(3), np.zeros(3), 4)
    assert_array_equal(picks, [0, 1, 2, 3])
    assert_array_equal(gains, [3, 0, 0, 0])


@pytest.mark.parametrize(
    ("block_entries", "bandwidth", "error"),
    [(10_000, 0.7, 1e-8), (700, 0.1, 1e-3), (700, 0.001, 1e-6)],
    ids=["one block", "single precision", "too narrow for single precision"],
)
def test_log_density_is_the_mean_kernel(block_entries, bandwidth, error, monkeypatch):
    monkeypatch.setattr("skhet.active._mathematics._BLOCK_ENTRIES", block_entries)
    points, sample = np.split(1e6 + np.random.RandomState(0).randn(150, 4), [50])
    log_kernels = norm.logpdf(points[:, None] - sample, scale=bandwidth).sum(axis=2)
    expected = logsumexp(log_kernels, axis=1, b=1 / len(sample))
    assert_allclose(log_density(points, sample, bandwidth), expected, 0, error)


def test_log_density_does_not_underflow_in_300_dimensions():
    points = np.outer([1, 2, 3], np.ones(300))
    expected = -300 * (np.array([1, 4, 9]) / 0.02 + np.log(0.1 * np.sqrt(2 * np.pi)))
    assert not np.exp(expected).any()
    assert_allclose(log_density(points, np.zeros((5, 300)), 0.1), expected)


def test_bandwidth_is_scotts_whatever_the_unused_dimensions():
    plane = 3 * np.random.RandomState(0).randn(5000, 2)
    padded = np.pad(plane, [(0, 0), (0, 298)])
    assert scott_bandwidth(padded) == pytest.approx(3 * 5000 ** (-1 / 6), rel=0.02)
    assert scott_bandwidth(np.ones((5, 3))) > 0
