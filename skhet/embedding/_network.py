"""The fitted network: all that prediction needs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from skhet.data._domain import Domain
from skhet.data._rows import Matrix
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._featurizer import Featurizer


@dataclass(frozen=True)
class Branch:
    """Everything that prediction needs for one domain, apart from the shared W_f."""

    domain: Domain | None  # None for the target
    featurizer: Featurizer
    classes: np.ndarray
    label_vectors: np.ndarray
    are_tags: bool
    # More inputs: class scores from the sparse columns, which are too many for W_T.
    word_scores: LinearMap | None
    weights: np.ndarray  # W_T or W_S
    intercept: np.ndarray
    head_coef: np.ndarray | None = None  # None for the nearest label vector
    head_intercept: np.ndarray | None = None
    reference_rows: np.ndarray | None = None  # of a numeric source, to fill gaps

    def inputs(self, features: Features) -> Matrix:
        """Return what W_T or W_S multiplies."""
        inputs = self.featurizer.inputs(features)
        if self.word_scores is None:
            return inputs
        parts = [inputs, self.word_scores(features)]
        return (
            sparse.hstack(parts, "csr") if sparse.issparse(inputs) else np.hstack(parts)
        )

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's best class, or indicators of its tags."""
        if self.are_tags:
            return (scores > 0).astype(int)
        return self.classes[scores.argmax(axis=1)]

    def to_state(self) -> dict[str, Any]:
        """Return plain containers, without the domain."""
        state = dict(vars(self))
        del state["domain"]
        scores = self.word_scores and dict(vars(self.word_scores))
        return state | {"featurizer": self.featurizer.to_state(), "word_scores": scores}

    @classmethod
    def from_state(cls, state: dict[str, Any], domain: Domain | None) -> Self:
        """Undo `to_state`."""
        featurizer = Featurizer.from_state(state["featurizer"])
        scores = state["word_scores"] and LinearMap(**state["word_scores"])
        fields: Any = state | {"featurizer": featurizer, "word_scores": scores}
        return cls(domain, **fields)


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
    deviations: list[np.ndarray]  # from the linear model, for a warm start
    inverse_temperature: float = 1.0  # turns the target's scores into logits

    def project(self, branch: Branch, features: Features) -> np.ndarray:
        """Return the rows in label space."""
        return self.hidden(branch, branch.inputs(features)) @ self.shared

    def scores(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return Eq. 2's dot products, or the softmax layer's logits."""
        head = branch.label_vectors.T if branch.head_coef is None else branch.head_coef
        scores = self.hidden(branch, inputs) @ (self.shared @ head)
        return (
            scores if branch.head_intercept is None else scores + branch.head_intercept
        )

    def hidden(self, branch: Branch, inputs: Matrix) -> np.ndarray:
        """Return the values of the shared layer."""
        hidden = inputs @ branch.weights + branch.intercept
        return (
            np.maximum(hidden, 0, out=hidden) if self.activation == "relu" else hidden
        )

    def in_units(self, held: np.ndarray) -> np.ndarray:
        """Return weights or an intercept with an entry for each unit of the layer."""
        if not self.has_shared_layer:
            return held @ self.shared
        return held if self.to_units is None else held @ self.to_units

    @property
    def shared_weights(self) -> np.ndarray | None:
        """W_f, with a row for each unit."""
        return self.in_units(self.shared.T).T if self.has_shared_layer else None
