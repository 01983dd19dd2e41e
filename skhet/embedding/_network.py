"""The fitted network: all that prediction needs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skhet.data._domain import Domain
from skhet.data._rows import Matrix
from skhet.preparation._columns import ColumnMap
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix, side_by_side


class Architecture(NamedTuple):
    """The estimator's parameters of the same names, with "auto" resolved."""

    n_components: int | None
    activation: str
    fit_intercept: bool
    head: str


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
    are_tags: bool = False

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's best class, or indicators of its tags."""
        if self.are_tags:
            return (scores > 0).astype(int)
        return self.classes[scores.argmax(axis=1)]

    def inputs(self, columns: MixedMatrix) -> Matrix:
        """Return what W_T or W_S multiplies."""
        extra = [block(columns) for block in self.extra_blocks.values()]
        return side_by_side([self.feature_map.features(columns), *extra])


@dataclass(frozen=True)
class Network:
    """The trained weights.

    A linear layer uses fewer directions than there are classes, however many units it
    has. Only those directions are held, and `to_units` spreads them over the units.
    """

    target: Branch
    sources: list[Branch]
    shared: np.ndarray  # W_f, or with no shared layer a basis of label space
    to_units: np.ndarray | None  # orthonormal rows; None if the units are as held
    has_shared_layer: bool
    activation: str
    deviations: list[np.ndarray]  # the solver's, from its anchors, for a warm start
    inverse_temperature: float = 1.0  # turns the target's scores into logits

    def project(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return the rows in label space."""
        return self._hidden(branch, inputs) @ self.shared

    def scores(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return Eq. 2's dot products, or the softmax layer's logits."""
        head = branch.label_vectors.T if branch.head_coef is None else branch.head_coef
        scores = self._hidden(branch, inputs) @ (self.shared @ head)
        return (
            scores if branch.head_intercept is None else scores + branch.head_intercept
        )

    def _hidden(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        hidden = inputs @ branch.weights + branch.intercept
        return np.maximum(hidden, 0) if self.activation == "relu" else hidden

    def in_units(self, held: np.ndarray) -> np.ndarray:
        """Return weights or an intercept with an entry for each unit of the layer."""
        if not self.has_shared_layer:
            return held @ self.shared
        return held if self.to_units is None else held @ self.to_units

    @property
    def shared_weights(self) -> np.ndarray | None:
        """W_f, with a row for each unit."""
        return self.in_units(self.shared.T).T if self.has_shared_layer else None
