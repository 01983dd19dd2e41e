"""How near a row lies to those that `fit` saw, for `score_samples`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from skhet.preparation._data import PreparedData
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix

_N_NEIGHBORS = 5
# Wider rows are folded to this many columns, which about keeps their distances.
_MAX_COLUMNS = 1024
_MAX_BYTES = 2**23


@dataclass(frozen=True)
class SeenRows:
    """A sample of the training rows' features, in one byte a value."""

    centre: np.ndarray
    scales: np.ndarray
    levels: np.ndarray  # int8
    steps: np.ndarray  # what one level stands for, in each row

    @classmethod
    def of(cls, data: PreparedData) -> Self:
        """Keep as much of the sample as `_MAX_BYTES` allows."""
        blocks = data.target.feature_map.block_of_feature
        centre = data.space.dense_centre[: len(blocks)]
        scales = data.space.block_scales[blocks].astype(np.float32)
        n_rows = _MAX_BYTES // min(len(blocks), _MAX_COLUMNS)
        rows = np.random.RandomState(0).permutation(len(data.sample))[:n_rows]
        points = _folded((data.sample_dense[rows, : len(blocks)] - centre) * scales)
        steps = abs(points).max(axis=1, keepdims=True) / 127 + 1e-30
        return cls(centre, scales, np.rint(points / steps).astype(np.int8), steps)

    def closeness(self, feature_map: FeatureMap, columns: MixedMatrix) -> np.ndarray:
        """Return minus the mean distance to the nearest rows of the sample."""
        features = feature_map.dense_features(columns)
        distances = self._distances(features)
        if not all(block.has_unit_rows for block in feature_map.blocks):
            return -distances
        # Texts lie on a sphere. One with no known feature would lie at its centre,
        # fairly near to all, so it gets the greatest distance that there can be.
        blocks, first = np.unique(feature_map.block_of_feature, return_index=True)
        radii = self.scales[first] * [feature_map.blocks[i].weight for i in blocks]
        diameter = 2 * float(np.linalg.norm(radii))
        is_known = features.any(axis=1)
        return -np.where(is_known, np.minimum(distances, diameter), diameter)

    def _distances(self, features: np.ndarray) -> np.ndarray:
        search = NearestNeighbors(
            n_neighbors=min(_N_NEIGHBORS, len(self.levels)), algorithm="brute"
        )
        points = _folded((features - self.centre) * self.scales)
        return search.fit(self.levels * self.steps).kneighbors(points)[0].mean(axis=1)


def _folded(points: np.ndarray) -> np.ndarray:
    n_columns = points.shape[1]
    if n_columns <= _MAX_COLUMNS:
        return points
    # NumPy promises the same numbers from RandomState in every release.
    signs = 2.0 * np.random.RandomState(0).randint(2, size=n_columns) - 1
    columns = np.arange(n_columns)
    return points @ sparse.csr_matrix((signs, (columns, columns % _MAX_COLUMNS)))
