"""How near a row lies to those that `fit` saw, for `score_samples`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

from skhet._records import saved_as
from skhet.data._rows import sample_rows
from skhet.reading._features import Features
from skhet.reading._fitted import FittedFeaturizer

# Wider rows are folded to this many columns, which about keeps their distances.
_MAX_COLUMNS = 1024
_MAX_CLUSTERS = 1000
# A cluster's mean is kept only if it blends this many different rows.
_MIN_CLUSTER_ROWS = 3
_ROWS_PER_CLUSTER = 6
_N_CLUSTERING_STEPS = 2
_MAX_LEVEL = np.iinfo(np.int8).max


@saved_as("row summary", "centre", "scales", "levels", "steps", "n_neighbors")
@dataclass(frozen=True)
class RowSummary:
    """The means of small clusters of the training rows, in one byte a value.

    A row x of the dense Features lies at ``(x - centre) * scales``, and the means at
    ``levels * steps``.
    """

    centre: np.ndarray
    scales: np.ndarray
    levels: np.ndarray  # int8
    steps: np.ndarray  # what one level stands for, in each mean
    n_neighbors: int = 2

    @classmethod
    def of(cls, features: Features) -> Self:
        """Summarise these rows, or a sample of very many."""
        sample = sample_rows(len(features), _MAX_CLUSTERS * _ROWS_PER_CLUSTER)
        dense = features.dense[sample]
        centre = dense.mean(axis=0, dtype=float)
        deviation = np.sqrt(dense.var(axis=0, dtype=float).sum()) or 1.0
        scales = np.full(len(centre), 1 / deviation, dtype=np.float32)
        points = _folded((dense - centre) * scales).astype(np.float32)
        means = _cluster_means(_distinct_points(points))
        steps = abs(means).max(axis=1, keepdims=True) / _MAX_LEVEL + 1e-30
        return cls(centre, scales, np.rint(means / steps).astype(np.int8), steps)

    def closeness(self, featurizer: FittedFeaturizer, features: Features) -> np.ndarray:
        """Return minus each row's mean distance to the nearest means."""
        dense = features.dense[:, : len(self.centre)]
        points = _folded((dense - self.centre) * self.scales)
        n_neighbors = min(self.n_neighbors, len(self.levels))
        search = NearestNeighbors(n_neighbors=n_neighbors, algorithm="brute")
        to_nearest, _ = search.fit(self.levels * self.steps).kneighbors(points)
        distances = to_nearest.mean(axis=1)
        if not all(block.has_unit_rows for block in featurizer.blocks):
            return -distances
        # Texts lie on a sphere. One with no known feature would lie at its centre,
        # fairly near to all, so it gets the greatest distance that there can be.
        diameter = self._diameter(featurizer)
        is_known = dense[:, : featurizer.n_own_dense].any(axis=1)
        return -np.where(is_known, np.minimum(distances, diameter), diameter)

    def _diameter(self, featurizer: FittedFeaturizer) -> float:
        """Return the greatest distance between rows whose blocks have unit length."""
        radii = []
        for block in featurizer.blocks:
            columns = block.lsa_columns if block.is_sparse else block.columns
            if columns.size:
                scale = self.scales[columns[0] - featurizer.n_sparse]
                radii.append(block.weight * scale)
        return 2 * float(np.linalg.norm(radii))


def _distinct_points(points: np.ndarray) -> np.ndarray:
    """Drop the copies, which have the same projection on a random direction."""
    direction = np.random.RandomState(0).normal(size=points.shape[1])
    _, first_positions = np.unique(points @ direction, return_index=True)
    return points[np.sort(first_positions)]


def _cluster_means(points: np.ndarray) -> np.ndarray:
    """Return the means after a few steps of k-means, without the smallest clusters."""
    n_points = len(points)
    means = points[sample_rows(n_points, n_points // _ROWS_PER_CLUSTER + 1)]
    ones = np.ones(n_points, dtype=np.float32)
    for _ in range(_N_CLUSTERING_STEPS):
        # scikit-learn's search has threads of its own, which stall on a busy machine.
        closeness = points @ means.T - row_norms(means, squared=True) / 2
        clusters = closeness.argmax(axis=1)
        members = sparse.csr_matrix((ones, (clusters, np.arange(n_points))))
        sizes = np.bincount(clusters)
        is_kept = sizes >= min(_MIN_CLUSTER_ROWS, sizes.max())
        sums = members[is_kept] @ points
        means = (sums / sizes[is_kept, None]).astype(np.float32)
    return means


def _folded(points: np.ndarray) -> np.ndarray:
    """Add up the columns of wide rows with random signs, as feature hashing does."""
    n_columns = points.shape[1]
    if n_columns <= _MAX_COLUMNS:
        return points
    # NumPy promises the same numbers from RandomState in every release.
    signs = 2.0 * np.random.RandomState(0).randint(2, size=n_columns) - 1
    columns = np.arange(n_columns)
    return points @ sparse.csr_matrix((signs, (columns, columns % _MAX_COLUMNS)))
