"""One domain's fitted path through the network: columns, label space, classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skhet.data._features import ColumnMap, FeatureMap
from skhet.data._rows import Matrix


@dataclass(frozen=True)
class Branch:
    """Everything that prediction needs for one domain, apart from the shared W_f."""

    feature_map: FeatureMap
    extra_maps: list[ColumnMap]  # evidence that is appended to the features
    weights: np.ndarray  # W_T or W_S
    intercept: np.ndarray
    classes: np.ndarray
    label_vectors: np.ndarray
    head_coef: np.ndarray | None  # None for the nearest label vector
    head_intercept: np.ndarray | None

    def project(self, columns: Matrix, shared: np.ndarray | None) -> np.ndarray:
        """Return the rows in label space."""
        inputs = network_inputs(self.feature_map, self.extra_maps, columns)
        hidden = inputs @ self.weights + self.intercept
        return hidden if shared is None else hidden @ shared

    def scores(self, projection: np.ndarray) -> np.ndarray:
        """Return Eq. 2's dot products, or the softmax layer's logits."""
        if self.head_coef is None:
            return projection @ self.label_vectors.T
        return projection @ self.head_coef + self.head_intercept


def network_inputs(
    feature_map: FeatureMap, extra_maps: list[ColumnMap], columns: Matrix
) -> Matrix:
    """Return the features, followed by the output of each extra map."""
    return side_by_side(
        [feature_map.features(columns), *(f(columns) for f in extra_maps)]
    )


def side_by_side(blocks: list[Matrix]) -> Matrix:
    """Join blocks of columns; the result is sparse if the first block is."""
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.hstack(blocks, format="csr")
    return np.hstack(blocks)
