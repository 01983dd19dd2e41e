"""MD: Gaussian kernel densities (Eq. 5) and their overlap (Eq. 4), in log space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from skhet._persistence import public
from skhet._pipelines import last_step
from skhet._validation import check_number, check_option
from skhet.active._model import in_batches
from skhet.active._rows import Selection
from skhet.active.strategies._base import Candidates, Strategy
from skhet.active.strategies._entropy import ProjectionEntropy, check_projection
from skhet.data._teacher import source_domains
from skhet.embedding._protocol import source_projection

# Densities are exact up to this many rows, and use a sample beyond.
_MAX_SAMPLE = 20_000
_MIN_SAMPLE = 1_000
_BLOCK_ENTRIES = 4_000_000
# Terms this far below the largest add nothing, and underflow is slow.
_NEGLIGIBLE = -80.0
# Within this many bandwidths of the centre, float32 gets a logarithm right to 0.001.
_SINGLE_PRECISION_RADIUS = 50


@public("skhet.active")
def density_overlap(
    learner: Any, X: Any, n_instances: int = 1, *, bandwidth: float | str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows where the projected target and source are both dense (MD, Eq. 4).

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        Its classifier must be a HeteroEmbeddingClassifier with a source.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.
    bandwidth : float or "auto", default="auto"
        The h of Eq. 5. "auto" is Scott's rule on both domains' projections.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The logarithm of the smaller density.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import Domain, HeteroEmbeddingClassifier
    >>> from skhet.active import ProactiveLearner, density_overlap
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> classifier = HeteroEmbeddingClassifier(source=Domain(X[::2], y[::2]))
    >>> learner = ProactiveLearner(classifier).fit(X[1::20], y[1::20])
    >>> indices, scores = density_overlap(learner, X[3::20], n_instances=2)
    >>> bool(scores[0] >= scores[1])
    True
    """
    return DensityOverlap(bandwidth)(learner, X, n_instances)


@dataclass(frozen=True)
class DensityOverlap(Strategy):
    """The logarithm of Eq. 4."""

    bandwidth: Any = "auto"

    def check(self, learner: Any) -> None:
        check_projection(learner, "density_overlap (which compares with a source)")
        if not getattr(last_step(learner.estimator), "source", None):
            raise ValueError(
                "density_overlap needs a source, but the classifier has none. Give it "
                "source=Domain(X, y), or use a strategy such as 'coverage'."
            )
        if isinstance(self.bandwidth, str):
            check_option(self.bandwidth, "bandwidth, unless it is a number,", ["auto"])
        else:
            check_number(self.bandwidth, "bandwidth")

    def is_ready(self, candidates: Candidates) -> bool:
        has_model = ProjectionEntropy().is_ready(candidates)
        return has_model and bool(
            source_domains(last_step(candidates.model.fitted).source)
        )

    def utilities(self, candidates: Candidates) -> np.ndarray:
        model, classifier = candidates.model, last_step(candidates.model.fitted)
        n_most = max(_MAX_SAMPLE**2 // max(len(candidates), _MAX_SAMPLE), _MIN_SAMPLE)
        parts = [Selection.all_of(model.space.rows)]
        parts += [] if candidates.is_held else [candidates.pool]
        parts = _thin(parts, n_most, model.space.seed)
        target = np.vstack([model.projection(part) for part in parts if len(part)])
        parts = [Selection.all_of(d.X) for d in source_domains(classifier.source)]
        pool = model.space.pool if model.is_pooled else None
        source = np.vstack(
            [
                source_projection(classifier, index, part.positions, pool)
                for index, part in enumerate(_thin(parts, n_most, model.space.seed))
                if len(part)
            ]
        )
        h = self.bandwidth
        h = scott_bandwidth(np.vstack([target, source])) if h == "auto" else h
        return in_batches(
            lambda rows: log_overlap(model.projection(rows), target, source, h),
            candidates.pool,
        )


def _thin(parts: list[Selection], n_most: int, seed: int) -> list[Selection]:
    """Thin all parts by one factor, to about `n_most` rows in all."""
    share = n_most / sum(map(len, parts))
    if share >= 1:
        return parts
    shuffled = np.random.RandomState(seed).permutation
    return [part[shuffled(len(part))[: round(share * len(part))]] for part in parts]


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
