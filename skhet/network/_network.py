"""The trained network: a branch for each domain, and the layer that they share."""

from dataclasses import dataclass

import numpy as np

from skhet._records import saved_as
from skhet.data._rows import Matrix


@saved_as("softmax layer", "coef", "intercept")
@dataclass(frozen=True)
class SoftmaxLayer:
    """Class logits as an affine function of a row's place in label space."""

    coef: np.ndarray  # (n_dimensions, n_classes)
    intercept: np.ndarray


@saved_as("branch", "weights", "intercept", "label_vectors", "softmax_layer")
@dataclass(frozen=True)
class Branch:
    """One domain's own parameters: its projection, and its classes' label vectors."""

    weights: np.ndarray  # W_T or W_S
    intercept: np.ndarray
    label_vectors: np.ndarray
    softmax_layer: SoftmaxLayer | None = None  # None for the nearest label vector


@saved_as(
    "network",
    "target",
    "shared",
    "to_units",
    "has_shared_layer",
    "activation",
    "deviations",
)
@dataclass(frozen=True)
class Network:
    """The target's branch and W_f. A source's branch may be passed in its place.

    A linear layer uses fewer directions than there are classes, however many units it
    has. Only those directions are held, and `to_units` spreads them over the units.
    """

    target: Branch
    shared: np.ndarray  # W_f, or with no shared layer a basis of label space
    to_units: np.ndarray | None  # orthonormal rows; None if the units are as held
    has_shared_layer: bool
    activation: str
    deviations: list[np.ndarray]  # of each matrix from its anchor, for a warm start

    def hidden(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return the values of the shared layer: x W + b, after the activation."""
        hidden = inputs @ branch.weights + branch.intercept
        if self.activation == "relu":
            np.maximum(hidden, 0, out=hidden)
        return hidden

    def project(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return the rows in label space: x W W_f."""
        return self.hidden(branch, inputs) @ self.shared

    def scores(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return Eq. 2's dot products, or the softmax layer's logits."""
        hidden = self.hidden(branch, inputs)
        layer = branch.softmax_layer
        if layer is None:
            return hidden @ (self.shared @ branch.label_vectors.T)
        return hidden @ (self.shared @ layer.coef) + layer.intercept

    def in_units(self, held: np.ndarray) -> np.ndarray:
        """Expand weights or an intercept from the held directions to all units."""
        if not self.has_shared_layer:
            return held @ self.shared
        if self.to_units is None:
            return held
        return held @ self.to_units

    @property
    def shared_weights(self) -> np.ndarray | None:
        """W_f, with a row for each unit."""
        if not self.has_shared_layer:
            return None
        return self.in_units(self.shared.T).T
