"""The fitted network: all that prediction needs, for the target and each source."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skhet.data._domain import Domain
from skhet.data._rows import Matrix, check_rows, frame_columns
from skhet.data._teacher import source_domains
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._input import fill_gaps

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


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


def fitted_source(
    classifier: "HeteroEmbeddingClassifier", source: int | str
) -> tuple[Domain, Branch]:
    """Return the source with this position or name, and the branch trained on it.

    `set_params` may have changed the list since `fit`, so positions do not pair them.
    """
    check_is_fitted(classifier)
    domains = source_domains(classifier.source)
    domain = domains[_find_source(domains, source)]
    for branch in classifier._network.sources:
        if branch.domain is domain:
            return domain, branch
    raise ValueError(
        f"This model has no source {source!r} yet: {domain!r} was set after fit. Fit "
        "it again."
    )


def _find_source(domains: list[Domain], source: int | str) -> int:
    """Return the position of the source with this position or name."""
    if not domains:
        raise ValueError("This model has no source. Fit it with source=Domain(X, y).")
    names = [domain.name for domain in domains]
    if isinstance(source, str) and source in names:
        return names.index(source)
    if isinstance(source, Integral) and 0 <= int(source) < len(domains):
        return int(source)
    raise ValueError(
        f"source must be a position below {len(domains)} or one of the names "
        f"{[name for name in names if name]}; got {source!r}."
    )


def read_source_rows(X: Any, domain: Domain, branch: Branch) -> Features:
    """Check new rows of a source against its own, and return their Features."""
    rows, featurizer = check_rows(X), branch.featurizer
    names, expected = frame_columns(rows), domain.feature_names
    if len(rows.shape) == 2 and rows.shape[1:] != domain.X.shape[1:]:
        raise ValueError(
            f"X has shape {rows.shape}, but the source's rows have shape "
            f"{domain.X.shape}."
        )
    if names is not None and expected is not None and list(names) != list(expected):
        raise ValueError(
            f"X has the columns {list(names)}, but the source has {list(expected)}. "
            "Pass the same columns in the same order."
        )
    is_table = isinstance(rows, np.ndarray) and rows.ndim == 2
    if is_table and expected is not None and featurizer.vectorizer is not None:
        rows = pd.DataFrame(rows, columns=expected).infer_objects()
    rows = fill_gaps(rows, featurizer.vectorizer, branch.reference_rows)
    return featurizer.scale(featurizer.vectorize(rows))
