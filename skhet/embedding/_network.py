"""The fitted network: all that prediction needs."""

from dataclasses import dataclass

import numpy as np

from skhet.data._domain import Domain
from skhet.data._rows import Matrix
from skhet.preparation._columns import ColumnMap, side_by_side
from skhet.preparation._features import FeatureMap


@dataclass(frozen=True)
class Branch:
    """Everything that prediction needs for one domain, apart from the shared W_f."""

    domain: Domain | None  # None for the target
    feature_map: FeatureMap
    extra_blocks: dict[str, ColumnMap]  # appended to the features, in this order
    weights: np.ndarray  # W_T or W_S
    intercept: np.ndarray
    classes: np.ndarray
    label_vectors: np.ndarray
    head_coef: np.ndarray | None  # None for the nearest label vector
    head_intercept: np.ndarray | None

    def inputs(self, columns: Matrix) -> Matrix:
        """Return what W_T or W_S multiplies."""
        return network_inputs(self.feature_map, self.extra_blocks, columns)

    def project(self, columns: Matrix, shared: np.ndarray | None) -> np.ndarray:
        """Return the rows in label space."""
        hidden = self.inputs(columns) @ self.weights + self.intercept
        return hidden if shared is None else hidden @ shared

    def scores(self, inputs: Matrix, shared: np.ndarray | None) -> np.ndarray:
        """Return Eq. 2's dot products, or the softmax layer's logits."""
        head = self.label_vectors.T if self.head_coef is None else self.head_coef
        # Contracting toward the classes keeps M_C out of the cost per row.
        to_classes = head if shared is None else shared @ head
        scores = inputs @ (self.weights @ to_classes) + self.intercept @ to_classes
        return scores if self.head_intercept is None else scores + self.head_intercept


@dataclass(frozen=True)
class Network:
    """The trained weights."""

    target: Branch
    sources: list[Branch]
    shared: np.ndarray | None  # W_f
    solver_parameters: list[np.ndarray]  # its own matrices, for a warm start
    inverse_temperature: float = 1.0  # turns the target's scores into logits


def network_inputs(
    feature_map: FeatureMap, extra_blocks: dict[str, ColumnMap], columns: Matrix
) -> Matrix:
    """Return the features, followed by each extra block."""
    extra = [block(columns) for block in extra_blocks.values()]
    return side_by_side([feature_map.features(columns), *extra])
