"""How near a row lies to those that `fit` saw, for `score_samples`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors

from skhet.preparation._features import Features, sample_rows
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._prepare import PreparedData

# Wider rows are folded to this many columns, which about keeps their distances.
_MAX_COLUMNS = 1024
_MAX_CLUSTERS = 1000
# A cluster's mean is kept only if it blends this many different rows.
_MIN_CLUSTER_ROWS = 3
_ROWS_PER_CLUSTER = 6


@dataclass(frozen=True)
class RowSummary:
    """The means of small clusters of the training rows, in one byte a value."""

    centre: np.ndarray
    scales: np.ndarray
    levels: np.ndarray  # int8
    steps: np.ndarray  # what one level stands for, in each mean
    n_neighbors: int = 2

    @classmethod
    def of(cls, data: PreparedData) -> Self:
        """Cluster a sample of the rows by one step of k-means."""
        dense = data.sample_features.dense
        dense = dense[sample_rows(len(dense), _MAX_CLUSTERS * _ROWS_PER_CLUSTER)]
        centre = dense.mean(axis=0, dtype=float)
        scale = 1 / (np.sqrt(dense.var(axis=0, dtype=float).sum()) or 1.0)
        scales = np.full(len(centre), scale, dtype=np.float32)
        points = _folded((dense - centre) * scales).astype(np.float32)
        sums = points @ np.random.RandomState(0).normal(size=points.shape[1])
        points = points[np.sort(np.unique(sums, return_index=True)[1])]
        means = points[sample_rows(len(points), len(points) // _ROWS_PER_CLUSTER + 1)]
        for _ in range(2):
            owners = pairwise_distances_argmin(points, means)
            members = sparse.csr_matrix(
                (np.ones(len(points), "f4"), (owners, range(len(points))))
            )
            sizes = np.bincount(owners)
            is_kept = sizes >= min(_MIN_CLUSTER_ROWS, sizes.max())
            means = (members[is_kept] @ points / sizes[is_kept, None]).astype(
                np.float32
            )
        steps = abs(means).max(axis=1, keepdims=True) / 127 + 1e-30
        return cls(centre, scales, np.rint(means / steps).astype(np.int8), steps)

    def closeness(self, featurizer: Featurizer, features: Features) -> np.ndarray:
        """Return minus the mean distance to the nearest means."""
        dense = features.dense[:, : len(self.centre)]
        search = NearestNeighbors(
            n_neighbors=min(self.n_neighbors, len(self.levels)), algorithm="brute"
        )
        points = _folded((dense - self.centre) * self.scales)
        distances = (
            search.fit(self.levels * self.steps).kneighbors(points)[0].mean(axis=1)
        )
        if not all(block.has_unit_rows for block in featurizer.blocks):
            return -distances
        # Texts lie on a sphere. One with no known feature would lie at its centre,
        # fairly near to all, so it gets the greatest distance that there can be.
        radii = [
            block.weight * self.scales[columns[0] - featurizer.n_sparse]
            for block, lsa in zip(
                featurizer.blocks, featurizer.lsa_columns, strict=True
            )
            if (
                columns := lsa
                if block.is_sparse
                else featurizer.columns[block.positions]
            ).size
        ]
        diameter = 2 * float(np.linalg.norm(radii))
        is_known = dense[:, : featurizer.n_own_dense].any(axis=1)
        return -np.where(is_known, np.minimum(distances, diameter), diameter)


def _folded(points: np.ndarray) -> np.ndarray:
    n_columns = points.shape[1]
    if n_columns <= _MAX_COLUMNS:
        return points
    # NumPy promises the same numbers from RandomState in every release.
    signs = 2.0 * np.random.RandomState(0).randint(2, size=n_columns) - 1
    columns = np.arange(n_columns)
    return points @ sparse.csr_matrix((signs, (columns, columns % _MAX_COLUMNS)))
