"""Gaussian kernel densities (Eq. 5) and their overlap (Eq. 4), in log space."""

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

_BLOCK_ENTRIES = 4_000_000
# Terms this far below the largest add nothing, and underflow is slow.
_NEGLIGIBLE = -80.0
# Within this many bandwidths of the centre, float32 gets a logarithm right to 0.001.
_SINGLE_PRECISION_RADIUS = 50


def log_density(points: np.ndarray, sample: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return the log of `sample`'s Gaussian kernel density at each of the `points`."""
    n_sample, n_dimensions = sample.shape
    centre = sample.mean(axis=0)
    points, sample = (points - centre) / bandwidth, (sample - centre) / bandwidth
    # -|p - s|^2 / 2 = p.s - |s|^2 / 2 - |p|^2 / 2, and the last term needs no sum.
    half_norms = row_norms(sample, squared=True) / 2
    log_sums = -row_norms(points, squared=True) / 2
    radius = np.sqrt(2 * max(half_norms.max(), -log_sums.min()))
    if len(points) * n_sample > _BLOCK_ENTRIES and radius < _SINGLE_PRECISION_RADIUS:
        points, sample, half_norms = (
            array.astype(np.float32) for array in (points, sample, half_norms)
        )
    for block in gen_batches(len(points), max(1, _BLOCK_ENTRIES // n_sample)):
        exponents = points[block] @ sample.T
        exponents -= half_norms
        largest = exponents.max(axis=1)
        exponents -= largest[:, None]
        np.maximum(exponents, _NEGLIGIBLE, out=exponents)
        log_sums[block] += largest + np.log(np.exp(exponents, out=exponents).sum(1))
    log_volume = n_dimensions * np.log(np.sqrt(2 * np.pi) * bandwidth)
    return log_sums - np.log(n_sample) - log_volume


def log_overlap(
    points: np.ndarray, target: np.ndarray, source: np.ndarray, bandwidth: float
) -> np.ndarray:
    """Return the log of the smaller of the two densities at each of the `points`."""
    return np.minimum(
        log_density(points, target, bandwidth), log_density(points, source, bandwidth)
    )


def scott_bandwidth(sample: np.ndarray) -> float:
    """Return Scott's rule for the number of dimensions that the sample really fills.

    Projections lie in the span of a few label vectors, whatever their length.
    """
    centred = sample - sample.mean(axis=0)
    covariance = centred.T @ centred / len(sample)
    variance = np.trace(covariance)
    if variance == 0:
        return 1.0
    n_filled = 1 / np.sum((covariance / variance) ** 2)
    return float(np.sqrt(variance / n_filled) * len(sample) ** (-1 / (n_filled + 4)))
