"""The fitted network: what prediction needs, and the form in which it is saved."""

from dataclasses import dataclass
from typing import Any, Self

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

    def inputs(self, columns: Matrix) -> Matrix:
        """Return what W_T or W_S multiplies."""
        return network_inputs(self.feature_map, self.extra_maps, columns)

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
    """The trained weights. The target's branch comes first."""

    branches: list[Branch]
    shared: np.ndarray | None  # W_f
    compact: list[np.ndarray]  # the solver's own matrices, for a warm start

    def to_state(self, *, with_sources: bool) -> dict[str, Any]:
        """Return plain containers, so that saved files name no private class."""
        branches = [
            vars(branch)
            | {
                "feature_map": vars(branch.feature_map),
                "extra_maps": [vars(extra) for extra in branch.extra_maps],
            }
            for branch in self.branches[: None if with_sources else 1]
        ]
        return vars(self) | {"branches": branches}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        branches = [
            Branch(
                **saved
                | {
                    "feature_map": FeatureMap(**saved["feature_map"]),
                    "extra_maps": [ColumnMap(**extra) for extra in saved["extra_maps"]],
                }
            )
            for saved in state["branches"]
        ]
        return cls(branches, state["shared"], state["compact"])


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
